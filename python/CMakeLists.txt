find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE tenloom Python::NumPy)
# GCC takes the optional arguments of bindings for uninitialised.
target_compile_options(_core PRIVATE ${TENLOOM_WARNINGS} $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_definitions(_core PRIVATE TENLOOM_VERSION="${PROJECT_VERSION}")
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)

install(TARGETS _core LIBRARY DESTINATION tenloom)

# The .pth file puts the aliases on the path behind site-packages, where Apache TVM would be.
install(DIRECTORY aliases/ DESTINATION tenloom/_aliases FILES_MATCHING PATTERN *.py)
install(FILES aliases/tenloom_aliases.pth DESTINATION .)
