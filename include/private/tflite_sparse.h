/* How a graph remembers that TFLite weights were sparse.
 *
 * A graph holds their dense values, and a backend's slices have no DENSIFY, so no backend needs a
 * decoder. LiteRT's CPU kernels are the exception, because they choose sparse arithmetic by the
 * encoding. Their engine restores it from these two attributes of the nodes that read the weights.
 */
#ifndef DEPUTY_PRIVATE_TFLITE_SPARSE_H
#define DEPUTY_PRIVATE_TFLITE_SPARSE_H

/* Bit i is set if a DENSIFY made input i. */
#define TFLITE_DENSIFIED_INPUTS "densified_inputs"
/* A FULLY_CONNECTED read sparse weights itself, kept or dropped in runs of this many along a row.
 */
#define TFLITE_SPARSE_BLOCK "sparse_block"
/* This version of FULLY_CONNECTED is the one that has sparse weights. */
#define TFLITE_SPARSE_VERSION 8

#endif
