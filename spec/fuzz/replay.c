/* Stands in for libFuzzer in an ordinary build: gives the target each file that is named on a line of the input. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
  char path[4096];
  int count = 0;
  for (; fgets(path, sizeof path, stdin); count++) {
    path[strcspn(path, "\n")] = '\0';
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0, "the input can be opened");
    size_t size = (size_t)ftell(file);
    uint8_t *bytes = malloc(size); /* exactly, so that ASan sees a read past the end */
    require(fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, size, file) == size, "the input can be read");
    fclose(file);
    LLVMFuzzerTestOneInput(bytes, size);
    free(bytes);
  }
  printf("%d\n", count);
  return 0;
}
