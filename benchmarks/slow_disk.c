/* Preloaded into a process, this adds 20 ms to each fsync, except while DISK_IS_QUICK is set. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int fd) {
    if (!getenv("DISK_IS_QUICK")) usleep(20000);
    return syscall(call, fd);
}

int fsync(int fd) { return slowly(SYS_fsync, fd); }

int fdatasync(int fd) { return slowly(SYS_fdatasync, fd); }
