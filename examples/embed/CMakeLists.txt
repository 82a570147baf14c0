cmake_minimum_required(VERSION 4.4)
project(Embed LANGUAGES C)

find_package(RPTQ REQUIRED)
add_executable(embed embed.c)
target_compile_features(embed PRIVATE c_std_23)
target_link_libraries(embed PRIVATE RPTQ::Runtime)
