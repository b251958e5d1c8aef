// NVIDIA keeps arrays in registers only where their loops unroll. Other drivers ignore the pragma.
#pragma optionNV(unroll all)
