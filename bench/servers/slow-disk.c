// Preloaded into a server, this makes each flush take FLUSH_MICROS longer. A write to a file that was opened with
// O_DSYNC is a flush too.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static useconds_t delay;

__attribute__((constructor)) static void read_delay(void) {
  const char *micros = getenv("FLUSH_MICROS");
  delay = micros ? atoi(micros) : 0;
}

int fsync(int file) {
  usleep(delay);
  return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
  usleep(delay);
  return syscall(SYS_fdatasync, file);
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t position) {
  if (fcntl(file, F_GETFL) & O_DSYNC) usleep(delay);
  return pwritev64(file, &(struct iovec){(void *)bytes, size}, 1, position);
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t position) {
  return pwrite64(file, bytes, size, position);
}
