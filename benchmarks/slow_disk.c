/* Preloaded into a process, this adds 20 ms to each fsync, whichever thread makes it. */
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd) {
    usleep(20000);
    return syscall(SYS_fsync, fd);
}

int fdatasync(int fd) {
    usleep(20000);
    return syscall(SYS_fdatasync, fd);
}
