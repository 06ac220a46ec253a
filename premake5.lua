-- Written for Premake 5. These few lines let Premake 4.3, which Debian has, read it too.
local legacy = workspace == nil
local workspace, filter = workspace or solution, filter or configuration
local function in_configuration(name) filter(legacy and name or "configurations:" .. name) end

newoption { trigger = "no-blas", description = "Multiply large matrices on Tycho's own tile, and link no CBLAS" }
newoption { trigger = "cuda", value = "FOLDER", description = "Build the GPU plug-in with this CUDA Toolkit" }
newoption { trigger = "strict", description = "Make a warning in the vector loops an error, in release" }
newoption { trigger = "lua", value = "VERSION", description = "Build the binding for Lua 5.5, or for LuaJIT as 5.1" }
newoption { trigger = "lua-cflags", value = "FLAGS", description = "Where that Lua's headers are" }

local function output_of(command)
  local pipe = assert(io.popen(command))
  local line = pipe:read "*l"
  pipe:close()
  return line or ""
end

local machine = output_of "${CC:-cc} -dumpmachine"
local instruction_sets = { { name = "baseline", flags = {} } }
if machine:find "^x86_64" then
  instruction_sets[2] = { name = "avx2", flags = { "-DTY_ISA_AVX2 -mavx2 -mfma -mf16c" } }
  instruction_sets[3] =
    { name = "avx512", flags = { "-DTY_ISA_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c" } }
end

local builds = { "release", "debug", "sanitize", "threads" }

workspace "tycho"
  configurations(builds)
  location(_OPTIONS.lua and "build/make-" .. _OPTIONS.lua or "build/make")
  language "C"
  defines { "_GNU_SOURCE" }
  includedirs { "engine/include" }
  buildoptions { "-std=c11 -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt" }
  if legacy then flags { "Symbols" } else symbols "On" end

  for name, options in pairs {
    release = "-O2",
    debug = "-Og",
    sanitize = "-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer",
    threads = "-Og -g1 -fsanitize=thread -DTY_BASELINE_ONLY",
  } do
    in_configuration(name)
      targetdir("build/" .. name)
      objdir("build/objects/" .. name)
      buildoptions { options }
      linkoptions { options }
  end

for _, set in ipairs(instruction_sets) do
  project("loops_" .. set.name)
    kind "StaticLib"
    files { "engine/cpu/loops/*.c" }
    includedirs { "engine" }
    buildoptions(set.flags)
    -- None of these gives up IEEE results, as -ffast-math would.
    buildoptions { "-fwrapv -ffp-contract=fast -fno-math-errno -fno-trapping-math -fopenmp-simd -g1" }
    in_configuration "release"
      buildoptions { _OPTIONS.strict and "-O3 -Wall -Wextra -Werror" or "-O3" }
end

project "tycho"
  kind "SharedLib"
  files { "engine/**.c", "build/generated/onnx.pb-c.c" }
  excludes { "engine/cpu/loops/*.c" }
  includedirs { "engine", "build/generated" }
  for i, set in ipairs(instruction_sets) do
    if i > 1 then in_configuration "not threads" end
    links { "loops_" .. set.name }
  end
  filter {}
  links { "sleef", "jansson", "zip", "z", "csv", "protobuf-c", "pthread", "m" }
  linkoptions { "-Wl,-soname,libtycho.so.0 -Wl,--no-undefined -Wl,-Bsymbolic-functions -Wl,-z,pack-relative-relocs" }
  postbuildcommands { "ln -sf libtycho.so $(TARGET).0" }
  if _OPTIONS["no-blas"] then
    defines { "TY_NO_BLAS" }
  else
    -- Debian's plain -lblis may be the OpenMP build, whose threads are not Tycho's to limit.
    includedirs { "/usr/include/" .. machine .. "/blis-serial" }
    linkoptions { ("-L/usr/lib/%s/blis-serial -Wl,-rpath,/usr/lib/%s/blis-serial"):format(machine, machine) }
    links { "blis" }
  end
  in_configuration "release"
    buildoptions { "-flto" }
    linkoptions { "-flto=auto" }

-- The host supplies Lua, so no part of the binding links it. Those for another Lua have folders of their own.
local function binding_project(name)
  project(name)
    buildoptions { _OPTIONS["lua-cflags"] or output_of "pkg-config --cflags lua5.4" }
    if _OPTIONS.lua == "5.1" then
      buildoptions { "-I/usr/include/lua5.1 -include ../../lua_bindings/compat/luajit.h" }
      linkoptions { "-Wl,-z,nodelete" } -- a closing LuaJIT unloads modules, and then may run more finalizers
    end
    for _, build in ipairs(_OPTIONS.lua and builds or {}) do
      in_configuration(build)
        targetdir(("build/%s/lua/%s"):format(build, _OPTIONS.lua))
        objdir(("build/objects/%s/lua/%s"):format(build, _OPTIONS.lua))
    end
    filter {}
end

-- libtycho is beside a module, or the module is in lua/VERSION below it.
local module_run_path = "-Wl,-rpath,'$$ORIGIN:$$ORIGIN/../..'"

binding_project "lua_module"
  kind "SharedLib"
  targetname "tycho_core"
  targetprefix ""
  files { "lua_bindings/core/*.c" }
  links { "tycho", "m" }
  linkoptions { module_run_path }
  in_configuration "release"
    buildoptions { "-flto" }
    linkoptions { "-flto=auto" }

-- Lua modules that are loaded on first use, so that a host without text or images needs none of their libraries.
for name, libraries in pairs { json = { "jansson" }, text = { "pcre2-8", "utf8proc" }, image = { "stb", "m" } } do
  binding_project("tycho_" .. name)
    kind "SharedLib"
    targetprefix ""
    files { ("lua_bindings/modules/%s/*.c"):format(name) }
    includedirs { "lua_bindings/core" }
    links(libraries)
end

-- For hosts: the binding and all its modules, the Lua ones too.
binding_project "tycho_lua"
  kind "StaticLib"
  files { "lua_bindings/**.c", "build/generated/lua_modules.c" }
  includedirs { "lua_bindings/include", "lua_bindings/core" }

local function lua_host()
  includedirs { "lua_bindings/include" }
  buildoptions { output_of "pkg-config --cflags lua5.4" }
  links { "tycho_lua", "tycho", "lua5.4", "jansson", "pcre2-8", "utf8proc", "stb", "m" }
end

project "host_specs"
  kind "ConsoleApp"
  files { "spec/host/*.c", "spec/c/main.c", "spec/c/spec.c", "spec/c/building.c" }
  includedirs { "spec/c" }
  lua_host()
  links { "cmocka", "pthread" }
  linkoptions { "-Wl,-rpath,'$$ORIGIN'" }

project "clock_host"
  kind "ConsoleApp"
  files { "spec/limits/clock_host.c" }
  lua_host()
  links { "pthread" }
  linkoptions { "-Wl,-rpath,'$$ORIGIN'" }

project "fuzz_replay"
  kind "ConsoleApp"
  files { "spec/fuzz/*.c" }
  lua_host()
  links { "z" }
  linkoptions { "-Wl,-rpath,'$$ORIGIN'" }

project "faulty_host"
  kind "ConsoleApp"
  files { "spec/faults/host.c" }
  lua_host()
  linkoptions { "-Wl,-rpath,'$$ORIGIN'" }

project "unloading_host"
  kind "ConsoleApp"
  files { "spec/faults/unloading_host.c" }
  buildoptions { output_of "pkg-config --cflags lua5.4" }
  links { "lua5.4", "pthread" }

project "c_specs"
  kind "ConsoleApp"
  files { "spec/c/*.c" }
  links { "tycho", "cmocka", "pthread", "m" }
  linkoptions { "-Wl,-rpath,'$$ORIGIN'" }

local function op_library(name, sources)
  project(name)
    kind "SharedLib"
    targetprefix ""
    files { sources }
    links { "tycho", "m" }
    linkoptions { "-Wl,-rpath,'$$ORIGIN' -Wl,--no-undefined" }
end

op_library("tycho_linalg", "linalg/*.c")
  linkoptions { module_run_path }
  -- Debian's plain -llapack and -lblas may be threaded builds. Only a library named here is sought on this run path.
  for _, folder in ipairs { "lapack", _OPTIONS["no-blas"] and "blas" or "blis-serial" } do
    linkoptions { ("-L/usr/lib/%s/%s -Wl,-rpath,/usr/lib/%s/%s"):format(machine, folder, machine, folder) }
  end
  linkoptions { "-Wl,--no-as-needed" }
  links { "lapacke", "lapack", "blas" }
  buildoptions { "-fno-math-errno" }
  in_configuration "release"
    buildoptions { "-O3" }

-- The plug-in opens CUDA's libraries itself, so it needs only their headers. scripts/build looks for the toolkit.
local cuda_major = _OPTIONS.cuda and
  output_of(("sed -n 's/^#define CUDA_VERSION //p' '%s/include/cuda.h'"):format(_OPTIONS.cuda)):sub(1, -4)
if _OPTIONS.cuda then
  op_library("tycho_cuda", "gpu/*.c")
    targetprefix "lib"
    files { "build/generated/gpu_files.c" }
    includedirs { _OPTIONS.cuda .. "/include" }
    defines { "GPU_CUDA_MAJOR=" .. cuda_major }
    links { "pthread" }
    linkoptions { ("-Wl,--enable-new-dtags -Wl,-rpath,%s/lib64"):format(_OPTIONS.cuda) }
end

-- The test double of CUDA's libraries, in a folder that only scripts/on-double puts on the search path.
local function double_library(name, sources)
  project("double_" .. name)
    kind "SharedLib"
    files(sources)
    includedirs { _OPTIONS.cuda .. "/include" }
    buildoptions { "-fvisibility=default" }
    linkoptions { "-Wl,-Bsymbolic -Wl,--exclude-libs,ALL -Wl,-z,nodelete" }
    if name ~= "cuda" then links { "double_cuda" } end
    for _, build in ipairs(builds) do
      in_configuration(build)
        targetdir(("build/%s/double"):format(build))
    end
    filter {}
end

-- A link gives the library its real name. NVRTC's is in a folder below, so that the real one can be used instead.
local function stand_in_for(soname, folder)
  linkoptions { "-Wl,--no-undefined -Wl,-soname," .. soname }
  links { "pthread", "m" }
  local place = "$(TARGETDIR)/" .. (folder or ".")
  postbuildcommands { ("mkdir -p %s && ln -sfr $(TARGET) %s/%s"):format(place, place, soname) }
end

local function link_tinycc()
  files { "spec/gpu/double/libtcc_globals.c" }
  linkoptions { "-Wl,--wrap=stdout,--wrap=stderr,--wrap=environ" }
  links { "tcc", "z" }
end

if _OPTIONS.cuda then
  double_library("cuda", { "spec/gpu/double/driver*.c" })
    stand_in_for "libcuda.so.1"
    link_tinycc()
  double_library("nvrtc", { "spec/gpu/double/nvrtc.c", "build/generated/double_files.c" })
    stand_in_for("libnvrtc.so." .. cuda_major, "nvrtc")
    link_tinycc()
  for name, major in pairs { cublas = cuda_major, cudnn = 9 } do
    local sources = os.matchfiles(("spec/gpu/double/%s*.c"):format(name))
    if #sources > 0 then
      double_library(name, sources)
        stand_in_for(("lib%s.so.%s"):format(name, major))
    end
  end
  double_library("probes", { "spec/gpu/double/probes.c" })
    kind "ConsoleApp"
    links { "double_nvrtc" }
  double_library("control", { "spec/gpu/double/control.c" })
    targetname "control"
    targetprefix ""
    buildoptions { output_of "pkg-config --cflags lua5.4" }

  -- It takes only the name libcuda.so.1 from the double, so it also runs on the real driver.
  project "gpu_specs"
    kind "ConsoleApp"
    files { "spec/gpu/*.c", "spec/c/main.c", "spec/c/spec.c", "spec/c/building.c" }
    includedirs { "spec/c", _OPTIONS.cuda .. "/include" }
    links { "tycho", "double_cuda", "cmocka", "pthread", "m" }
    linkoptions { "-Wl,-rpath,'$$ORIGIN'" }
end

for name, flaw in pairs {
  sound = {},
  future = { "VERSION=1000" },
  nameless = { "SYMBOL=another_name" },
  with_add = { "LAST_OP=add" },
  with_load = { "LAST_OP=load" },
  with_shape = { "LAST_OP=shape" },
  with_cpu = { "LAST_DEVICE=cpu" },
} do
  op_library("fixture_" .. name, "spec/libraries/fixture.c")
    defines(flaw)
end
op_library("fixture_far_device", "spec/libraries/far_device.c")
op_library("fixture_other_thread", "spec/libraries/other_thread.c")
  links { "pthread" }

for _, path in ipairs(os.matchfiles "samples/*.c") do
  local name = "sample_" .. path:match "([^/]*)%.c$"
  if name:find "_library$" then
    op_library(name, path)
  else
    project(name)
      kind "ConsoleApp"
      files { path }
      if name == "sample_agents" then lua_host() else links { "tycho", "m" } end
      linkoptions { "-Wl,-rpath,'$$ORIGIN'" }
  end
end
