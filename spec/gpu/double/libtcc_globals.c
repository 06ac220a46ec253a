/* Debian's libtcc.a is compiled for executables, so in a shared library it cannot reach the C library's variables. The
 * linker's --wrap points it at these copies. */
#include <stdio.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern FILE *__real_stdout, *__real_stderr;
extern char **__real_environ;

#pragma GCC visibility push(hidden)
FILE *__wrap_stdout, *__wrap_stderr;
char **__wrap_environ;
#pragma GCC visibility pop

__attribute__((constructor)) static void copy_globals(void) {
  __wrap_stdout = __real_stdout, __wrap_stderr = __real_stderr, __wrap_environ = __real_environ;
}
/* NOLINTEND(bugprone-reserved-identifier) */
