/* framed [LIBRARY]
 * Keeps frame pointers from its first instruction on, as a program on Fedora does. Yet most of its
 * time goes to code without a frame record, and each such place has one caller, named by_*.
 * On SIGUSR1 it goes on in LIBRARY, which is this file too; on SIGUSR2 it becomes `bare`.
 * On SIGHUP it goes on in children that keep growing their stacks, and on SIGALRM in a function
 * on which it has set a uprobe, of the event type that follows LIBRARY.
 * To be built with -nostartfiles, unless -DUSUAL_START: the C library's start may keep none. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN __attribute__((noipa))
#define FRAMELESS __attribute__((noipa, optimize("omit-frame-pointer")))
#define BURN(steps)                                 \
    for (long step = (steps), value = 5; step--;) { \
        value = value * value + 1;                  \
        __asm__ volatile("" : "+r"(value));         \
    }
/* Puts the callers out of reach of a small copy of the stack. */
#define LARGE_FRAME           \
    volatile char room[3000]; \
    room[0] = 0

#ifdef LIBRARY
FRAMELESS void bare_middle(void (*call)(void)) {
    LARGE_FRAME;
    call();
}
#else
static volatile sig_atomic_t told;
static volatile size_t length;
static char from[1 << 16], to[1 << 16];

FRAMELESS static void leaf(void) { BURN(100000) }
OWN static void nothing(void) {}
OWN static void all_prologue(void) { nothing(); }
OWN static void handler(int number) { BURN(100000) }
OWN static void note(int number) { told = number; }

OWN static void by_leaf(void) { leaf(); }
OWN static void by_prologue(void) { for (int n = 40000; n--;) all_prologue(); }
OWN static void by_memcpy(void) { for (int n = 60; n--;) memcpy(to, from, sizeof to); }
OWN static void by_plt(void) { for (int n = 40000; n--;) length = strlen(from); }
OWN static void by_syscall(void) { for (int n = 1000; n--;) getppid(); }
OWN static void by_vdso(void) {
    struct timespec now;
    for (int n = 4000; n--;) clock_gettime(CLOCK_MONOTONIC, &now);
}
/* In place, so that the signal comes in a function with a frame record. */
OWN static void by_signal(long pid) {
    long call = 62; /* kill */
    nothing();
    __asm__ volatile("syscall" : "+a"(call) : "D"(pid), "S"(SIGURG) : "rcx", "r11", "memory");
}
OWN static void by_library(void) { leaf(); }

/* During the page fault there is nothing at the stack pointer for the kernel to copy. */
OWN static long grow(long size) {
    volatile char *room = alloca(size);
    room[0] = 0;
    return (long)room;
}
OWN static void by_fault(void) {
    for (int n = 5000; n--;) madvise((void *)((grow(100000) & -4096) - 4096), 8192, MADV_DONTNEED);
}

OWN static void by_probe(void) { all_prologue(); }
/* Each hit copies so much stack that most of the time goes to the probe's handler. */
OWN static void probe(int type) {
    extern char __executable_start;
    memset(alloca(length = 64000), 1, 64000);
    struct perf_event_attr event = {
        .type = type, .size = sizeof event, .config1 = (long)"/proc/self/exe",
        .config2 = (char *)all_prologue - &__executable_start, .sample_period = 1,
        .sample_type = PERF_SAMPLE_STACK_USER, .sample_stack_user = 64000};
    int opened = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    if (mmap(NULL, 4096 * 1025, PROT_READ, MAP_SHARED, opened, 0) == MAP_FAILED) abort();
    for (;;) by_probe();
}

OWN static void turn(void) {
    LARGE_FRAME;
    by_leaf(), by_prologue(), by_memcpy(), by_plt(), by_syscall(), by_vdso(), by_signal(getpid());
}

int main(int count, char **words) {
    signal(SIGURG, handler), signal(SIGUSR1, note), signal(SIGUSR2, note);
    signal(SIGHUP, note), signal(SIGALRM, note);
    while (!told) turn();
    if (told == SIGALRM) probe(atoi(words[2]));
    while (told == SIGHUP)
        if (fork()) wait(NULL);
        else by_fault(), _exit(0);
    if (told == SIGUSR2) exit(execlp("bare", "bare", NULL));
    void (*middle)(void (*)(void)) = dlsym(dlopen(words[1], RTLD_NOW), "bare_middle");
    for (;;) middle(by_library);
}

#ifndef USUAL_START
__asm__(".text; .globl _start; .type _start, @function\n"
        "_start: .cfi_startproc; .cfi_undefined rip\n"
        "xor %ebp, %ebp; mov (%rsp), %edi; lea 8(%rsp), %rsi; call main; hlt\n"
        ".cfi_endproc; .size _start, . - _start");
#endif
#endif
