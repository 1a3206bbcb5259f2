/* framed [LIBRARY]
 * Keeps frame pointers from its first instruction on, as a program on Fedora does. Yet most of its
 * time goes to code without a frame record, and each such place has one caller, named by_*.
 * On SIGUSR1 it goes on in LIBRARY, which is this file too; on SIGUSR2 it becomes `bare`.
 * To be built with -nostartfiles, unless -DUSUAL_START: the C library's start may keep none. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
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

OWN static void turn(void) {
    LARGE_FRAME;
    by_leaf(), by_prologue(), by_memcpy(), by_plt(), by_syscall(), by_vdso(), by_signal(getpid());
}

int main(int count, char **words) {
    signal(SIGURG, handler), signal(SIGUSR1, note), signal(SIGUSR2, note);
    while (!told) turn();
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
