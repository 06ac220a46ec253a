# The whole of Tycho in one libFuzzer program, built by scripts/fuzz from the checkout's root. It is apart from
# premake5.lua because only clang has libFuzzer, and a build there has one compiler.
out := build/fuzz
sources := $(shell find engine lua_bindings -name '*.c') $(addprefix build/generated/, onnx.pb-c.c lua_modules.c) \
  $(filter-out %/replay.c, $(wildcard spec/fuzz/*.c))
objects := $(sources:%.c=$(out)/objects/%.o)

# A plan keeps offsets as pointers from null, which clang counts as an overflow.
sanitizers := -fsanitize=address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all
coverage := -fsanitize=fuzzer-no-link
flags := -std=c11 -O1 -gline-tables-only -fno-omit-frame-pointer -MMD -MP -D_GNU_SOURCE -DTY_NO_BLAS \
  -Iengine/include -Iengine -Ibuild/generated -Ilua_bindings/include -Ilua_bindings/core \
  $(shell pkg-config --cflags lua5.4) \
  -Dty_fill_loops_avx2=ty_fill_loops_baseline -Dty_fill_loops_avx512=ty_fill_loops_baseline
libraries := -llua5.4 -lsleef -ljansson -lzip -lz -lcsv -lprotobuf-c -lpcre2-8 -lutf8proc -lstb -lpthread -lm

$(out)/fuzzer: $(objects)
	clang -fsanitize=fuzzer $(sanitizers) -o $@.new $^ $(libraries) && mv $@.new $@

# The vector loops branch on values, which would only distract the search.
$(out)/objects/engine/cpu/loops/%.o: coverage := -fwrapv -Wno-pass-failed

$(out)/objects/%.o: %.c
	mkdir -p $(@D)
	clang $(flags) $(sanitizers) $(coverage) -c $< -o $@

-include $(objects:.o=.d)
