/* waiter phases      computes for 1 s, sleeps for 2 s, then waits 1 s on a mutex
 * waiter chatter S   two threads pass a byte back and forth for S seconds, with one pause
 * waiter clocked S   likewise, and as root prints for how long its threads were on a CPU
 * waiter stuck       waits on a mutex for ever
 * Each has four pool threads that never get any work. After each step it prints the step's name and
 * the nanoseconds that it took, that it ran, and that it stood in the run queue. */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noipa))

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t held, wanted;
static volatile unsigned long sink;
static int sockets[2];

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static double queued(void) {
    double ns = 0;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || fscanf(file, "%*s %lf", &ns) != 1) exit(1);
    fclose(file);
    return ns;
}

/* Counts from switch to switch. CPU time begins sooner: at the wake-up, while the CPU is idle. */
static int open_task_clock(void) {
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof clock, .config = PERF_COUNT_SW_TASK_CLOCK,
        .inherit = 1};
    return syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0);
}

#define STEP(name, ...)                                                                        \
    do {                                                                                       \
        double in_queue = queued(), ran = seconds(CLOCK_THREAD_CPUTIME_ID);                    \
        double took = seconds(CLOCK_MONOTONIC);                                                \
        name(__VA_ARGS__);                                                                     \
        took = seconds(CLOCK_MONOTONIC) - took;                                                \
        ran = seconds(CLOCK_THREAD_CPUTIME_ID) - ran;                                          \
        printf(#name " %.0f %.0f %.0f\n", took * 1e9, ran * 1e9, queued() - in_queue);         \
    } while (0)

static void start(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
}

OWN_FRAME static void *pool_thread(void *unused) {
    pthread_mutex_lock(&queue);
    for (;;) pthread_cond_wait(&work_arrived, &queue);
    return unused;
}

OWN_FRAME static void *holder(void *unused) {
    pthread_mutex_lock(&contended);
    pthread_barrier_wait(&held);
    pthread_barrier_wait(&wanted);
    sleep(1);
    pthread_mutex_unlock(&contended);
    return unused;
}

OWN_FRAME static void compute(void) {
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + 1; seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int step = 0; step < 1000000; step++) sink += step;
}

OWN_FRAME static void nap(unsigned microseconds) {
    usleep(microseconds);
    sink++;
}

OWN_FRAME static void contend(void) {
    pthread_mutex_lock(&contended);
    sink++;
}

OWN_FRAME static void *answer(void *unused) {
    char byte;
    while (read(sockets[1], &byte, 1) == 1 && write(sockets[1], &byte, 1) == 1) continue;
    return unused;
}

OWN_FRAME static long ask(double duration) {
    long count = 0;
    char byte = 0;
    for (double end = seconds(CLOCK_MONOTONIC) + duration; seconds(CLOCK_MONOTONIC) < end; count++)
        if (write(sockets[0], &byte, 1) != 1 || read(sockets[0], &byte, 1) != 1) break;
    return count;
}

int main(int argc, char **argv) {
    for (int thread = 0; thread < 4; thread++) start(pool_thread);
    if (argc == 3) {
        int task_clock = strcmp(argv[1], "clocked") ? -1 : open_task_clock();
        socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
        start(answer);
        long count = ask(atof(argv[2]) / 2);
        STEP(nap, 1000000);
        printf("round_trips %ld\n", count + ask(atof(argv[2]) / 2));
        if (read(task_clock, &count, sizeof count) > 0) printf("on_cpu %ld\n", count);
        return 0;
    }
    pthread_barrier_init(&held, NULL, 2);
    pthread_barrier_init(&wanted, NULL, 2);
    start(holder);
    pthread_barrier_wait(&held);
    if (argc == 2 && !strcmp(argv[1], "phases")) {
        STEP(compute);
        STEP(nap, 2000000);
        pthread_barrier_wait(&wanted);
    }
    STEP(contend);
    return 0;
}
