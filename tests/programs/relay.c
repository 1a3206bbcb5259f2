/* Each thread, from the main one on, starts the next and exits. All the time goes to `grind`. */
#include <pthread.h>
#include <time.h>

static volatile unsigned long total;

__attribute__((noinline)) void grind(void) {
    for (int step = 0; step < 1000000; step++)
        total += step;
}

static void *run_leg(void *unused) {
    static int legs;
    pthread_t next;
    for (clock_t end = clock() + CLOCKS_PER_SEC / 25; clock() < end;)
        grind();
    if (++legs < 12)
        pthread_create(&next, NULL, run_leg, NULL);
    pthread_exit(unused);
}

int main(void) {
    run_leg(NULL);
}
