/* Pins the released layouts of backend.h on 64-bit systems, so that plug-ins which were built
 * against them keep working. A struct may gain fields at its end, unless it is an array's element.
 * No line here may ever change. */
#include <deputy/backend.h>

#include <assert.h>

#if UINTPTR_MAX == UINT64_MAX

#define AT(type, field, offset) static_assert(offsetof(type, field) == (offset), #type "." #field)
#define SIZE(type, bytes) static_assert(sizeof(type) == (bytes), #type " is an array's element")

AT(deputy_shape, dims, 8);
SIZE(deputy_shape, 72);

AT(deputy_quantization, axis, 4);
AT(deputy_quantization, scales, 8);
AT(deputy_quantization, zero_points, 16);
SIZE(deputy_quantization, 24);

AT(deputy_buffer, bytes, 8);
AT(deputy_buffer, shape, 16);
SIZE(deputy_buffer, 88);

AT(deputy_tensor, index, 8);
AT(deputy_tensor, type, 12);
AT(deputy_tensor, shape, 16);
AT(deputy_tensor, quantization, 88);
AT(deputy_tensor, data, 112);
AT(deputy_tensor, bytes, 120);
AT(deputy_tensor, symbols, 128);
SIZE(deputy_tensor, 160);

AT(deputy_attribute, kind, 8);
AT(deputy_attribute, count, 16);
AT(deputy_attribute, values, 24);
SIZE(deputy_attribute, 32);

AT(deputy_node, op, 8);
AT(deputy_node, domain, 16);
AT(deputy_node, index, 24);
AT(deputy_node, version, 28);
AT(deputy_node, flags, 32);
AT(deputy_node, shape_inputs, 36);
AT(deputy_node, input_count, 40);
AT(deputy_node, output_count, 44);
AT(deputy_node, attribute_count, 48);
AT(deputy_node, inputs, 56);
AT(deputy_node, outputs, 64);
AT(deputy_node, attributes, 72);
AT(deputy_node, macs, 80);
SIZE(deputy_node, 104);

AT(deputy_graph, tensor_count, 4);
AT(deputy_graph, node_count, 8);
AT(deputy_graph, input_count, 12);
AT(deputy_graph, output_count, 16);
AT(deputy_graph, tensors, 24);
AT(deputy_graph, nodes, 32);
AT(deputy_graph, inputs, 40);
AT(deputy_graph, outputs, 48);

AT(deputy_mode, precision, 24);
AT(deputy_mode, flags, 28);
SIZE(deputy_mode, 32);

AT(deputy_capabilities, version, 128);
AT(deputy_capabilities, device_kind, 256);
AT(deputy_capabilities, timing, 260);
AT(deputy_capabilities, features, 264);
AT(deputy_capabilities, formats, 268);
AT(deputy_capabilities, types, 272);
AT(deputy_capabilities, max_rank, 280);
AT(deputy_capabilities, alignment, 284);
AT(deputy_capabilities, max_tensor_bytes, 288);
AT(deputy_capabilities, memory_bytes, 296);
AT(deputy_capabilities, tops, 304);
AT(deputy_capabilities, bandwidth_gb_s, 312);
AT(deputy_capabilities, launch_us, 320);
AT(deputy_capabilities, transfer_ns_per_kb, 328);
AT(deputy_capabilities, power_mw, 336);
AT(deputy_capabilities, mode_count, 344);
AT(deputy_capabilities, modes, 348);
AT(deputy_capabilities, extension, 540);

AT(deputy_verdict, parameter, 4);
AT(deputy_verdict, reason, 48);
SIZE(deputy_verdict, 256);

AT(deputy_slice, mode, 8);
AT(deputy_slice, threads, 12);

AT(deputy_cost, cycles, 8);
AT(deputy_cost, memory_bytes, 16);
AT(deputy_cost, power_mw, 24);
AT(deputy_cost, utilization, 32);
SIZE(deputy_cost, 40);

AT(deputy_call, outputs, 8);
AT(deputy_call, allocate, 16);
AT(deputy_call, owner, 24);
AT(deputy_call, device_ns, 32);

AT(deputy_readings, power_mw, 8);

AT(deputy_core, fail, 8);
AT(deputy_core, message, 16);
AT(deputy_core, log, 24);
AT(deputy_core, write_model, 32);
AT(deputy_core, scratch_folder, 40);
AT(deputy_core, open_part, 48);
AT(deputy_core, close_part, 56);
AT(deputy_core, open_library, 64);
AT(deputy_core, installed_path, 72);
AT(deputy_core, find_backend, 80);
AT(deputy_core, attribute, 88);
AT(deputy_core, type_name, 96);
AT(deputy_core, bytes_of, 104);
AT(deputy_core, find_shared, 112);

AT(deputy_shared, descriptor, 8);
AT(deputy_shared, size, 16);
AT(deputy_shared, offset, 24);
SIZE(deputy_shared, 32);

AT(deputy_option, value, 8);
SIZE(deputy_option, 16);

AT(deputy_open_arguments, name, 8);
AT(deputy_open_arguments, argument, 16);
AT(deputy_open_arguments, options, 24);
AT(deputy_open_arguments, option_count, 32);
AT(deputy_open_arguments, formats, 36);
AT(deputy_open_arguments, litert_library, 40);
AT(deputy_open_arguments, onnxruntime_library, 48);
AT(deputy_open_arguments, host_api, 56);
AT(deputy_open_arguments, serving, 64);
AT(deputy_open_arguments, manifest, 72);

AT(deputy_backend_table, kind, 8);
AT(deputy_backend_table, aliases, 16);
AT(deputy_backend_table, summary, 24);
AT(deputy_backend_table, priority, 32);
AT(deputy_backend_table, default_arguments, 40);
AT(deputy_backend_table, open, 48);
AT(deputy_backend_table, close, 56);
AT(deputy_backend_table, capabilities, 64);
AT(deputy_backend_table, accept, 72);
AT(deputy_backend_table, compile, 80);
AT(deputy_backend_table, run, 88);
AT(deputy_backend_table, release, 96);
AT(deputy_backend_table, save, 104);
AT(deputy_backend_table, load, 112);
AT(deputy_backend_table, node_times, 120);
AT(deputy_backend_table, estimate, 128);
AT(deputy_backend_table, sense, 136);
AT(deputy_backend_table, shapes, 144);

/* Version 2 added the rest. */

AT(deputy_call, host_run, 40);
AT(deputy_call, cancelled, 48);

AT(deputy_core, describe, 120);
AT(deputy_core, kind_name, 128);
AT(deputy_core, open_groups, 136);
AT(deputy_core, cut_groups, 144);
AT(deputy_core, close_groups, 152);
AT(deputy_core, open_builder, 160);
AT(deputy_core, add_tensor, 168);
AT(deputy_core, add_node, 176);
AT(deputy_core, finish_builder, 184);
AT(deputy_core, find_host_run, 192);
AT(deputy_core, write_light_model, 200);
AT(deputy_core, locate_weights, 208);
AT(deputy_core, stream_weights, 216);

AT(deputy_open_arguments, in_worker, 80);

AT(deputy_location, offset, 8);
SIZE(deputy_location, 16);

AT(deputy_groups, group_of, 8);

AT(deputy_window_axis, stride, 4);
AT(deputy_window_axis, dilation, 8);
AT(deputy_window_axis, pad_before, 12);
AT(deputy_window_axis, pad_after, 16);
SIZE(deputy_window_axis, 20);

AT(deputy_window, first_axis, 4);
AT(deputy_window, groups, 8);
AT(deputy_window, padding, 12);
AT(deputy_window, axes, 16);

AT(deputy_op_info, traits, 4);
AT(deputy_op_info, data, 8);
AT(deputy_op_info, data_count, 12);
AT(deputy_op_info, data_step, 16);
AT(deputy_op_info, weights, 20);
AT(deputy_op_info, bias, 24);
AT(deputy_op_info, indices, 28);
AT(deputy_op_info, channel_axis, 32);
AT(deputy_op_info, output_channel_axis, 36);
AT(deputy_op_info, mixed_axes, 40);
AT(deputy_op_info, activation, 44);
AT(deputy_op_info, window, 48);
static_assert(sizeof(deputy_op_info) == 248, "deputy_op_info is returned by value");

#endif
