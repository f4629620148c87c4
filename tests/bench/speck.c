/* The smallest of targets. With no argument it only waits to be killed. With a number it starts so
 * many of ./speck, prints "started", and reaps them. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        return pause();
    }
    char *command[] = {"./speck", NULL};
    for (int left = atoi(argv[1]); left > 0; left--) {
        if (posix_spawn(NULL, command[0], NULL, NULL, command, NULL) != 0) {
            return 1;
        }
    }
    puts("started");
    fflush(stdout);
    /* start-stop-daemon is quicker with this loop than with a parent that ignores SIGCHLD. */
    while (wait(NULL) > 0) {
    }
    return 0;
}
