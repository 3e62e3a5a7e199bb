# Warnings, and the tools that make a rebuild quick where they are installed.
include(CheckLinkerFlag)

set(TENLOOM_WARNINGS -Wall -Wextra)
if(TENLOOM_TESTS)
  list(APPEND TENLOOM_WARNINGS -Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 reports these inside the standard library's own strings and vectors.
  list(APPEND TENLOOM_WARNINGS -Wno-restrict -Wno-array-bounds -Wno-stringop-overflow)
endif()

if(TENLOOM_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${TENLOOM_SANITIZE} -fno-sanitize-recover=all -Wno-maybe-uninitialized)
  add_link_options(-fsanitize=${TENLOOM_SANITIZE})
endif()

find_program(TENLOOM_CCACHE ccache)
if(TENLOOM_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, another checkout finds the same entries.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      ${TENLOOM_CCACHE})
endif()

check_linker_flag(CXX -fuse-ld=lld TENLOOM_HAS_LLD)
if(TENLOOM_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()
