# What the command needs in place of POSIX, libcrypto and libedit.
add_library(nib_windows STATIC files.c process.c sockets.c streams.c)
# The headers that mingw lacks are empty here, since posix.h and sockets.h declare their contents.
foreach(header arpa/inet.h ftw.h netdb.h poll.h sys/file.h sys/ioctl.h sys/resource.h sys/socket.h sys/utsname.h)
    file(CONFIGURE OUTPUT include/${header} CONTENT "")
endforeach()
target_include_directories(nib_windows PUBLIC .. ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/include)
target_compile_definitions(nib_windows PUBLIC _FILE_OFFSET_BITS=64 _POSIX_C_SOURCE=200809L _WIN32_WINNT=0x0A00)
# mingw checks formats as for Microsoft's printf, and not its own; and here a socket is no int.
target_compile_options(nib_windows PUBLIC -Wno-format -Wno-conversion -Wno-sign-conversion
                       INTERFACE $<$<COMPILE_LANGUAGE:C>:-include${CMAKE_CURRENT_SOURCE_DIR}/posix.h>)
target_link_libraries(nib_windows PUBLIC bcrypt crypt32 pthread ws2_32)
target_link_options(nib_windows INTERFACE -static LINKER:--stack,8388608)
