cmake_minimum_required(VERSION 3.16)
project(hosts C)
find_package(tensorc 0.1 REQUIRED)

add_executable(shared run_bundle.c)
target_link_libraries(shared tensorc::tensorc)

add_executable(standalone run_bundle.c)
target_link_libraries(standalone tensorc::standalone -static -Wl,--fatal-warnings)

add_custom_target(bundle ALL COMMAND tensorc::command bundle libraries.tc --data ../../data/fixtures/flat.jpg
                  -o ${CMAKE_BINARY_DIR}/libraries WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
