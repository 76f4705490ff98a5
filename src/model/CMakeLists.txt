nibble_layer(nib_model adapter.c describe.c forward.c layers.c layout.c loading.c model.c offload.c placing.c quant.c upload.c write.c)
