/* wakers MESSAGES BATCH   A thread on one CPU hands messages to a thread on another, BATCH at a
 *                         time, and waits for each answer. A message takes a microsecond's work. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

static int there[2], back[2];
static long batch;

static void keep_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
}

__attribute__((noipa)) static void *answer(void *unused) {
    char byte;
    keep_to(1);
    while (read(there[0], &byte, 1) == 1) {
        for (long step = 0, value = 5; step < 1000 * batch; step++) {
            value = value * value + 1;
            asm volatile("" : "+r"(value));
        }
        if (write(back[1], &byte, 1) != 1) break;
    }
    return unused;
}

int main(int count, char **words) {
    pthread_t thread;
    char byte = 0;
    if (count != 3 || pipe(there) || pipe(back)) return 2;
    batch = atol(words[2]);
    pthread_create(&thread, NULL, answer, NULL);
    keep_to(0);
    for (long left = atol(words[1]); left > 0; left -= batch)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
}
