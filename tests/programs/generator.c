/* generator [MAP]: spends 0.4 s of CPU time in code that it has copied to memory of no file.
 * MAP, with %d for its pid, is the file in which it lists that code. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SIZE 4096

extern char __start_pattern[], __stop_pattern[];

__attribute__((section("pattern"), used)) static void count_down(long left) {
    while (left--) asm volatile("");
}

int main(int count, char **words) {
    char *code = mmap(0, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, __start_pattern, __stop_pattern - __start_pattern);
    __builtin___clear_cache(code, code + SIZE);
    if (count > 1) {
        char path[256];
        snprintf(path, sizeof path, words[1], getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%lx %x count_down\n", (long)code, SIZE);
        fclose(map);
    }
    while (clock() < 0.4 * CLOCKS_PER_SEC) ((void (*)(long))code)(10000000);
}
