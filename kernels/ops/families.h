// The families of ops. Each is defined in the file of its name, which ends with its table lines.
#pragma once

#include "kernels/ops/lowering/op.h"

namespace treadle {

void add_accumulate_ops(OpTable& table);
void add_activation_ops(OpTable& table);
void add_band_ops(OpTable& table);
void add_binary_ops(OpTable& table);
void add_cast_ops(OpTable& table);
void add_check_ops(OpTable& table);
void add_compare_ops(OpTable& table);
void add_control_ops(OpTable& table);
void add_conv_ops(OpTable& table);
void add_einsum_ops(OpTable& table);
void add_elementwise_gradient_ops(OpTable& table);
void add_fill_ops(OpTable& table);
void add_gather_ops(OpTable& table);
void add_image_ops(OpTable& table);
void add_join_ops(OpTable& table);
void add_layout_ops(OpTable& table);
void add_matmul_ops(OpTable& table);
void add_norm_ops(OpTable& table);
void add_pad_ops(OpTable& table);
void add_plumbing_ops(OpTable& table);
void add_pool_ops(OpTable& table);
void add_quantization_ops(OpTable& table);
void add_random_ops(OpTable& table);
void add_ranking_ops(OpTable& table);
void add_reduce_ops(OpTable& table);
void add_shape_ops(OpTable& table);
void add_slice_ops(OpTable& table);
void add_softmax_ops(OpTable& table);
void add_space_ops(OpTable& table);
void add_stitch_ops(OpTable& table);
void add_tensor_array_ops(OpTable& table);
void add_tensor_list_ops(OpTable& table);
void add_unary_ops(OpTable& table);

inline constexpr void (*kFamilies[])(OpTable&) = {
    add_accumulate_ops,
    add_activation_ops,
    add_band_ops,
    add_binary_ops,
    add_cast_ops,
    add_check_ops,
    add_compare_ops,
    add_control_ops,
    add_conv_ops,
    add_einsum_ops,
    add_elementwise_gradient_ops,
    add_fill_ops,
    add_gather_ops,
    add_image_ops,
    add_join_ops,
    add_layout_ops,
    add_matmul_ops,
    add_norm_ops,
    add_pad_ops,
    add_plumbing_ops,
    add_pool_ops,
    add_quantization_ops,
    add_random_ops,
    add_ranking_ops,
    add_reduce_ops,
    add_shape_ops,
    add_slice_ops,
    add_softmax_ops,
    add_space_ops,
    add_stitch_ops,
    add_tensor_array_ops,
    add_tensor_list_ops,
    add_unary_ops,
};

}  // namespace treadle
