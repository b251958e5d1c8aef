// A tile of elements of y in shared memory.
// Defines: ELEMENT_BITS; SHARED_SIZE.

#if ELEMENT_BITS == 64
shared uvec2 shared_tile[SHARED_SIZE];
void store_shared(int index, y_t element) { shared_tile[index] = unpackUint2x32(element); }
y_t load_shared(int index) { return packUint2x32(shared_tile[index]); }
#else
#if ELEMENT_BITS == 8
#define SharedElement uint8_t
#elif ELEMENT_BITS == 16
#define SharedElement uint16_t
#else
#define SharedElement uint
#endif
shared SharedElement shared_tile[SHARED_SIZE];
void store_shared(int index, y_t element) { shared_tile[index] = SharedElement(element); }
y_t load_shared(int index) { return y_t(shared_tile[index]); }
#endif
