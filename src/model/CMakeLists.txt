nibble_layer(nib_model describe.c forward.c layers.c layout.c loading.c model.c placing.c quant.c upload.c write.c)
