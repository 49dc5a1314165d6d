package dev.deputy;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Memory that reaches backends without a copy, when an {@code OnnxTensor} is made over its buffer.
 * TFLite's Java API copies every input itself, so there it gains nothing.
 */
public final class DeputyMemory implements AutoCloseable {
    private final int bytes;
    private final boolean isWritable;
    private long handle;

    DeputyMemory(long handle, int bytes, boolean isWritable) {
        this.handle = handle;
        this.bytes = bytes;
        this.isWritable = isWritable;
    }

    /** It starts as zeros. */
    public static DeputyMemory create(int bytes) {
        return new DeputyMemory(Native.createMemory(checkSize(bytes)), bytes, true);
    }

    static int checkSize(int bytes) {
        if (bytes <= 0) {
            throw new IllegalArgumentException("memory cannot have " + bytes + " bytes");
        }
        return bytes;
    }

    /** A direct buffer over all of it, in the native byte order. */
    public synchronized ByteBuffer buffer() {
        if (handle == 0) {
            throw new IllegalStateException("this DeputyMemory is closed");
        }
        ByteBuffer all = Native.memoryBuffer(handle, bytes);
        return (isWritable ? all : all.asReadOnlyBuffer()).order(ByteOrder.nativeOrder());
    }

    /** Unmaps the memory. No buffer or tensor over it may be used afterwards. */
    @Override
    public synchronized void close() {
        Native.freeMemory(handle);
        handle = 0;
    }
}
