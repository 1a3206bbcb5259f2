/* switcher S [CALM]   For S seconds one thread makes very many short waits, some of 5 ms, and one
 *                     of 1 s. Then it makes only those of 5 ms, for CALM seconds.
 * It prints the nanoseconds that it was off the CPU in each function, by the kernel's clocks, and
 * how often it called that; and last the kernel's count of all its switches. Another thread waits
 * on a mutex throughout. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noipa))
#define MS 1000000L

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static volatile long sink;
static int sockets[2];

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

OWN_FRAME static void *answer(void *unused) {
    char byte;
    while (read(sockets[1], &byte, 1) == 1 && write(sockets[1], &byte, 1) == 1) continue;
    return unused;
}

OWN_FRAME static void *stuck(void *unused) {
    pthread_mutex_lock(&held);
    sink++;
    return unused;
}

OWN_FRAME static long short_waits(void) {
    long count = 0;
    char byte = 0;
    for (long end = now(CLOCK_MONOTONIC) + random() % (30 * MS); now(CLOCK_MONOTONIC) < end; count++)
        if (write(sockets[0], &byte, 1) != 1 || read(sockets[0], &byte, 1) != 1) exit(1);
    return count;
}

OWN_FRAME static long medium_wait(void) { return 1 + usleep(5000); }
OWN_FRAME static long long_wait(void) { return 1 + usleep(1000000); }
OWN_FRAME static long calm_wait(void) { return 1 + usleep(5000); }

static struct part {
    const char *name;
    long (*body)(void);
    long off_cpu, count;
} parts[] = {{"short_waits", short_waits}, {"medium_wait", medium_wait}, {"long_wait", long_wait},
             {"calm_wait", calm_wait}};

static void timed(struct part *part) {
    part->off_cpu -= now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID);
    part->count += part->body();
    part->off_cpu += now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID);
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_mutex_lock(&held);
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    pthread_create(&thread, NULL, stuck, NULL);
    pthread_create(&thread, NULL, answer, NULL);
    long began = now(CLOCK_MONOTONIC), length = atof(argv[1]) * 1000 * MS;
    while (now(CLOCK_MONOTONIC) < began + length) {
        timed(&parts[0]);
        timed(&parts[1]);
        if (!parts[2].count && now(CLOCK_MONOTONIC) > began + length / 2) timed(&parts[2]);
    }
    if (argc > 2)
        for (length += atof(argv[2]) * 1000 * MS; now(CLOCK_MONOTONIC) < began + length;)
            timed(&parts[3]);
    for (int index = 0; index < 4; index++)
        printf("%s %ld %ld\n", parts[index].name, parts[index].off_cpu, parts[index].count);
    printf("stuck %ld 1\n", now(CLOCK_MONOTONIC) - began);
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    printf("switches 0 %ld\n", used.ru_nvcsw + used.ru_nivcsw);
}
