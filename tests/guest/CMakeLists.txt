set(layers gpu_harness nib_engine nib_tokenizer nib_text nib_formats nib_ops_engine ${NIBBLE_BACKENDS} nib_ops
           nib_base_engine nib_base)
find_package(Vulkan REQUIRED)
nibble_test_program(guest_models SOURCES test_guest.c host.c LINK ${layers} Vulkan::Vulkan)
nibble_test_program(guest_images SOURCES test_images.c host.c LINK ${layers} nib_twins Vulkan::Vulkan)
nibble_test_program(guest_faults SOURCES test_faults.c host.c LINK ${layers} Vulkan::Vulkan)
target_link_options(guest_faults PRIVATE -Wl,--wrap=calloc,--wrap=malloc,--wrap=realloc)
