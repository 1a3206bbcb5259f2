/* stack_shapes SHAPE: spends 0.4 s of CPU time under a stack that is hard to unwind.
 *
 *   deep LEVELS KB   recursion, each level with that much stack in use
 *   buffer           below a buffer that is never touched
 *   coroutine        on a stack from makecontext
 *   assembly         in a leaf that has a frame pointer with -DFRAME, unwind data with -DCFI
 *   signal ALTERNATE in a handler, on an alternate stack if that is 1
 *   sorting          in a callback of qsort
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

static volatile unsigned long total;

__attribute__((noinline)) void count(int steps) {
    while (steps--)
        total += steps;
}

static int has_time(void) {
    return clock() < CLOCKS_PER_SEC * 2 / 5;
}

__attribute__((noinline)) void work(void) {
    while (has_time())
        count(1000000);
}

__attribute__((noinline)) void descend(int levels, int kilobytes) {
    volatile char frame[kilobytes * 1024 + 1];
    memset((char *)frame, 1, sizeof frame);
    levels ? descend(levels - 1, kilobytes) : work();
    total += frame[0];
}

__attribute__((noinline)) void hold_buffer(void) {
    volatile char buffer[24 * 1024];
    buffer[0] = 1;
    work();
    total += buffer[0];
}

static void run_coroutine(void) {
    static char stack[64 * 1024];
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, work, 0);
    swapcontext(&caller, &coroutine);
}

static void handle(int number) {
    work();
}

static void run_handler(int alternate) {
    static char stack[64 * 1024];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = handle, .sa_flags = alternate ? SA_ONSTACK : 0};
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
}

static int compare(const void *left, const void *right) {
    work();
    return *(const int *)left - *(const int *)right;
}

#ifdef __x86_64__
#if defined CFI
#define BODY(loop) ".cfi_startproc;" loop "ret; .cfi_endproc;"
#elif defined FRAME
#define BODY(loop) "push %rbp; mov %rsp, %rbp;" loop "pop %rbp; ret;"
#else
#define BODY(loop) loop "ret;"
#endif
void by_hand(long steps);
__asm__(".pushsection .text, 1; .type by_hand, @function; by_hand:" BODY("1: dec %rdi; jnz 1b;")
        ".size by_hand, . - by_hand; .popsection");
#else
#define by_hand count
#endif

__attribute__((noinline)) void call_assembly(void) {
    while (has_time())
        by_hand(5000000);
}

int main(int argc, char **words) {
    int numbers[] = {3, 1, 2, argc};
    if (!strcmp(words[1], "deep"))
        descend(atoi(words[2]), atoi(words[3]));
    else if (!strcmp(words[1], "buffer"))
        hold_buffer();
    else if (!strcmp(words[1], "coroutine"))
        run_coroutine();
    else if (!strcmp(words[1], "assembly"))
        call_assembly();
    else if (!strcmp(words[1], "signal"))
        run_handler(atoi(words[2]));
    else
        qsort(numbers, 4, sizeof *numbers, compare);
}
