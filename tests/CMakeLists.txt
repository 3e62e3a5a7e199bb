find_package(GTest REQUIRED)

if(TENLOOM_COMPILER)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
else()
  file(GLOB sources CONFIGURE_DEPENDS cpp/runtime/*.cpp)
endif()
add_executable(tenloom_tests ${sources})
target_include_directories(tenloom_tests PRIVATE cpp)
target_link_libraries(tenloom_tests PRIVATE ${libraries} GTest::gtest_main)
# Tests are quick to run and slow to optimise.
target_compile_options(tenloom_tests PRIVATE ${TENLOOM_WARNINGS} -O0)
