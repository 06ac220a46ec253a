/* A host that links only Lua, so that closing a state unloads Tycho. Its one argument is a script, which it runs in
 * state after state, each on a thread that outlives the unloading. It prints what the process has after each. */
#include <dirent.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 3, PATIENCE = 10000, PAUSE_MICROSECONDS = 1000 };

static int count_threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (const struct dirent *task; tasks && (task = readdir(tasks));) count += task->d_name[0] != '.';
  if (tasks) closedir(tasks);
  return count;
}

/* Those of Tycho's libraries, and those of machine code that has no file. */
static int count_mappings(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  char line[1024];
  int count = 0;
  while (maps && fgets(line, sizeof line, maps))
    count += strstr(line, "/libtycho.so") || strstr(line, "/tycho_") || (strstr(line, "r-xp") && !strpbrk(line, "/["));
  if (maps) (void)fclose(maps);
  return count;
}

static void *use_and_unload(void *script) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  if (luaL_dostring(L, script)) puts(lua_tostring(L, -1));
  printf("open: %s, %s; ", count_threads() > 2 ? "helpers" : "no helpers", count_mappings() ? "mapped" : "not mapped");
  lua_close(L);
  return NULL;
}

int main(int argc, char **argv) {
  for (int round = 0; round < ROUNDS && argc == 2; round++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, use_and_unload, argv[1]) != 0) return 1;
    pthread_join(thread, NULL);
    for (int i = 0; i < PATIENCE && count_threads() > 1; i++) usleep(PAUSE_MICROSECONDS); /* the list lags a join */
    printf("closed: %d threads, %d mappings\n", count_threads(), count_mappings());
  }
  return argc != 2;
}
