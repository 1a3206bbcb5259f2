/* Gains memory in known ways: grower WAY [STEPS [FIFO]].
 * A step gains 64 KB, or 2 MB with `huge`. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define KB 1024L
#define STEP (64 * KB)
#define HUGE (2048 * KB)
#define APART __attribute__((noipa))
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static char *map(long size, int flags) {
    return mmap(0, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static inline __attribute__((always_inline)) void touch(volatile char *block, long size) {
    for (long at = 0; at < size; at += 4 * KB) block[at] = 1;
}

APART void leak(void) { touch(malloc(STEP), STEP); }

APART void churn(int turns, long size) {
    while (turns--) {
        char *block = malloc(size);
        touch(block, size);
        free(block);
    }
}

APART void enlarge(void) {
    static char *block;
    static long size;
    /* A neighbour, so that the block cannot grow where it is. */
    if (block) mmap(block + size, 4 * KB, PROT_NONE, PRIVATE, -1, 0);
    block = block ? mremap(block, size, size + STEP, MREMAP_MAYMOVE) : map(STEP, PRIVATE);
    touch(block + size, STEP);
    size += STEP;
}

APART void take_huge(void) {
    char *block = (char *)(((long)map(2 * HUGE, PRIVATE) + HUGE - 1) & -HUGE);
    madvise(block, HUGE, MADV_HUGEPAGE);
    touch(block, HUGE);
}

APART void read_in(int zeros) {
    if (read(zeros, map(STEP, PRIVATE), STEP) != STEP) exit(1);
}

APART void share(void) { touch(map(STEP, MAP_SHARED | MAP_ANONYMOUS), STEP); }

APART void only_read(void) {
    volatile char *block = map(STEP, PRIVATE);
    for (long at = 0; at < STEP; at += 4 * KB) block[at];
}

/* After a fork its old pages fault again, and are no gain. */
APART void rewrite(char *old) {
    if (!fork()) _exit(0);
    touch(old, STEP);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int flat_out(long steps) {
    struct rusage used;
    double began = now();
    while (steps--) churn(10, 8 * STEP), leak();
    getrusage(RUSAGE_SELF, &used);
    printf("faults a second: %.0f\n", used.ru_minflt / (now() - began));
    return 0;
}

int main(int count, char **words) {
    const char *way = words[1];
    long steps = count > 2 ? atol(words[2]) : 20000;
    if (!strcmp(way, "flat-out")) return flat_out(steps);
    int zeros = open("/dev/zero", O_RDONLY);
    char *old = map(256 * STEP, PRIVATE);
    signal(SIGCHLD, SIG_IGN);
    touch(old, 256 * STEP);
    /* With a FIFO, it begins when that is read, closes it when it is done, and stays. */
    int fifo = count > 3 ? open(words[3], O_WRONLY) : -1;
    if (!strcmp(way, "child") && fork()) close(fifo), pause();
    for (long step = 0; step < steps; step++) {
        if (!strcmp(way, "secretive") && step == 1) prctl(PR_SET_DUMPABLE, 0);
        /* 80 times as much as the leak: in blocks that allocators keep, or that they give back. */
        if (!strcmp(way, "small") || !strcmp(way, "churn")) churn(10, 8 * STEP);
        if (!strcmp(way, "large") && step % 8 == 0) churn(1, 8 * 80 * STEP);
        if (!strcmp(way, "moved")) enlarge();
        else if (!strcmp(way, "huge")) take_huge();
        else if (!strcmp(way, "populated")) map(STEP, PRIVATE | MAP_POPULATE);
        else if (!strcmp(way, "read")) read_in(zeros);
        else if (strcmp(way, "churn")) leak();
        if (!strcmp(way, "decoys")) share(), only_read(), rewrite(old + step % 256 * STEP);
        usleep(1000);
    }
    if (fifo >= 0) close(fifo), pause();
}
