// Template: passes every tensor index through check_index. Each raw accessor of lib/tensor/ needs a line here.

#define ${x}_bits(i) ${x}_bits(check_index(i, $error_code, $bits / 8))
#define ${x}_bits4(q) ${x}_bits4(check_index(q, $error_code + 1, $bits / 2))
#define ${x}_decoded(i) ${x}_decoded(check_index(i, $error_code, 2))
#define ${x}_decoded4(q) ${x}_decoded4(check_index(q, $error_code + 1, 8))
#define ${x}_packed8(q) ${x}_packed8(check_index(q, $error_code + 1, 4))
#define ${x}_packed16(q) ${x}_packed16(check_index(q, $error_code + 1, 8))
#define ${x}_set_bits(i, v) ${x}_set_bits(check_index(i, $error_code + 2, $bits / 8), v)
#define ${x}_set_bits4(q, v) ${x}_set_bits4(check_index(q, $error_code + 3, $bits / 2), v)
#define ${x}_atomic_add(i, v) ${x}_atomic_add(check_index(i, $error_code + 2, 4), v)
#define ${x}_atomic_max(i, v) ${x}_atomic_max(check_index(i, $error_code + 2, 4), v)
#define ${x}_atomic_compare_swap(i, expected, v) ${x}_atomic_compare_swap(check_index(i, $error_code + 2, 4), expected, v)
