nibble_layer(nib_model describe.c forward.c loading.c model.c quant.c upload.c write.c)
