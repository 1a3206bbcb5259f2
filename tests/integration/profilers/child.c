// The children of a supervisor. -DNAME=x gives each executable functions of its own.
//
//   split SECONDS   spends that CPU time 60/30/10, in one thread and in turn
//   serve           works for a CPU second on each SIGUSR1; SIGTERM makes it exit
//   brief           changes directory, and exits at once
//   library         spends its time in the C library
//   killed          works, and is killed
//   fork            works, and then so does a copy of it
//   brood           works, and then has copies of it exit at once
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define JOIN(a, b) a##_##b
#define EXPAND(a, b) JOIN(a, b)
#define OWN(function) EXPAND(NAME, function)
#define KEEP __attribute__((noipa))

static inline __attribute__((always_inline)) void burn(double seconds) {
    clock_t end = clock() + seconds * CLOCKS_PER_SEC;
    for (unsigned long value = 5; clock() < end;)
        for (int step = 0; step < 2000000; step++) {
            value = value * value + 1;
            asm volatile("" : "+r"(value));
        }
}

KEEP void OWN(sixty)(double seconds) { burn(seconds * .6); }
// gprof overlooks a function with such a name, which compilers give to their own variants.
KEEP static void thirty(double seconds) asm("thirty.isra.0");
KEEP static void thirty(double seconds) { burn(seconds * .3); }
KEEP void OWN(ten)(double seconds) { burn(seconds * .1); }

KEEP void OWN(split)(double seconds) {
    OWN(sixty)(seconds);
    thirty(seconds);
    OWN(ten)(seconds);
}

KEEP void OWN(pong)(int depth);
KEEP void OWN(ping)(int depth) { if (depth) OWN(pong)(depth); }
KEEP void OWN(pong)(int depth) { OWN(ping)(depth - 1); }
KEEP void OWN(start_up)(void) { burn(.3); }

static void say(const char* folder, const char* program, const char* word) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.%s", folder, basename(program), word);
    FILE* file = fopen(path, "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
}

int main(int count, char** words) {
    if (!strcmp(words[1], "split")) OWN(split)(atof(words[2]));
    if (!strcmp(words[1], "brief")) OWN(ping)(chdir("/") + 7);
    if (!strcmp(words[1], "killed")) OWN(split)(.6), raise(SIGKILL);
    if (!strcmp(words[1], "fork")) {
        OWN(sixty)(1);
        if (fork()) wait(NULL);
        else OWN(ten)(5);
    }
    if (!strcmp(words[1], "brood")) {
        OWN(sixty)(.7);
        for (int left = 3; left-- && fork();) wait(NULL);
    }
    if (!strcmp(words[1], "library")) {
        char* memory = calloc(1, 1 << 20);
        memset(memory, 1, (1 << 20) - 1);
        while (clock() < CLOCKS_PER_SEC)
            for (int turn = 0; turn < 100; turn++) asm volatile("" : : "r"(strlen(memory)) : "memory");
    }
    if (!strcmp(words[1], "serve")) {
        sigset_t signals;
        sigemptyset(&signals);
        sigaddset(&signals, SIGUSR1);
        sigaddset(&signals, SIGTERM);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        OWN(start_up)();
        say(words[2], words[0], "pid");
        for (int number; !sigwait(&signals, &number) && number == SIGUSR1;) {
            OWN(split)(1);
            say(words[2], words[0], "done");
        }
    }
    return 0;
}
