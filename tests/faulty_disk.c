/* Makes the programs that preload it see a file system with faults, which a test can switch.
 *
 * While the file $HOME/fault exists, it holds an action and a text. Opening any path that contains
 * the text then fails or waits:
 *
 *   stale TEXT   fails with ESTALE
 *   quota TEXT   fails with EDQUOT, if it is for writing
 *   hang TEXT    waits until $HOME/fault is removed
 *
 * Each open that is struck also creates $HOME/struck, so that a test can wait for that.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int real_open(const char *path, int flags, int mode) {
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static int open_in_home(const char *name, int flags) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("HOME"), name);
    return real_open(path, flags, 0644);
}

/* Whether the current fault is `action`, and is about `path`. */
static int strikes(const char *action, const char *path) {
    char fault[256] = "", its_action[32], text[200];
    int file = open_in_home("fault", O_RDONLY);
    if (file < 0) return 0;
    ssize_t length = read(file, fault, sizeof fault - 1);
    close(file);
    if (length <= 0 || sscanf(fault, "%31s %199s", its_action, text) != 2) return 0;
    if (strcmp(its_action, action) != 0 || strstr(path, text) == NULL) return 0;
    close(open_in_home("struck", O_WRONLY | O_CREAT));
    return 1;
}

/* Rust's standard library opens files through this name, and bash does not. */
int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    while (strikes("hang", path)) usleep(100000);
    if (strikes("stale", path)) {
        errno = ESTALE;
        return -1;
    }
    if ((flags & O_ACCMODE) != O_RDONLY && strikes("quota", path)) {
        errno = EDQUOT;
        return -1;
    }
    return real_open(path, flags, mode);
}
