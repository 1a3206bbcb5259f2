/* A light service, so that twenty fit on one machine.
 * Usage: ledger [planted | noisy | THREADS]
 * `planted` adds a hot function, `noisy` a stack that does not compress, THREADS sleeping threads. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

volatile unsigned long sink;

#define WORK(name, steps) \
    __attribute__((noipa)) static void name(void) { \
        for (unsigned long step = 0; step < steps; step++) sink += step * step; \
    }

WORK(post_entry, 400000)
WORK(check_balance, 200000)
WORK(rescan_journal, 1800000)

static void *rest(void *unused) {
    for (;;) pause();
    return unused;
}

/* The recorder stores a copy of the stack only where it takes perf to unwind that, as here. */
static void on_signal(int number) {
    post_entry();
    check_balance();
    sink += number;
}

int main(int count, char **words) {
    const char *word = count > 1 ? words[1] : "";
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 * 1024);
    for (int left = atoi(word); left > 0; left--) {
        pthread_t thread;
        if (pthread_create(&thread, &small, rest, NULL)) return 1;
    }
    for (;;) {
        volatile int noise[4000];
        for (int left = strcmp(word, "noisy") ? 0 : 4000; left--;) noise[left] = rand();
        if (!strcmp(word, "noisy")) {
            signal(SIGUSR1, on_signal);
            raise(SIGUSR1);
        }
        post_entry();
        check_balance();
        if (!strcmp(word, "planted")) rescan_journal();
        usleep(20000);
    }
}
