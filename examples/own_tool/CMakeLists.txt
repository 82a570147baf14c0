cmake_minimum_required(VERSION 4.4)
project(OwnTool LANGUAGES C CXX)

find_package(RPTQ REQUIRED COMPONENTS Dialect)
add_executable(own-opt own-opt.cpp)
target_link_libraries(own-opt PRIVATE RPTQ::Transforms)
