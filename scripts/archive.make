# Read after the makefile of a project, this makes ARCHIVE from the same objects. It holds one object of machine code,
# so a host needs no link-time optimization, and only the public symbols are global, so none clashes with a host's.
# The file .libs beside it has the flags for the system's libraries that it needs.
comma := ,
$(ARCHIVE): $(OBJECTS) $(filter %.a,$(LDDEPS))
	mkdir -p $(@D)
	$(CC) -r -nostdlib -O2 -g0 -flto=auto -flinker-output=nolto-rel -o $(@:.a=.o) $^
	objcopy --localize-hidden --strip-debug $(@:.a=.o)
	rm -f $@
	$(AR) rcs $@ $(@:.a=.o)
	rm $(@:.a=.o)
	echo '$(filter -L/% -Wl$(comma)-rpath%,$(LDFLAGS)) $(filter-out -lloops_%,$(filter -l%,$(LIBS)))' >$(@:.a=.libs)
