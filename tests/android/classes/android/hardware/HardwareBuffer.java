package android.hardware;

/** It is newer than any android.jar that Debian has, so the library is also compiled against it. */
public final class HardwareBuffer {
    public static final long USAGE_CPU_READ_OFTEN = 3;
    public static final long USAGE_CPU_WRITE_OFTEN = 3 << 4;

    private final long handle;
    private final long usage;

    public HardwareBuffer(int bytes, long usage) {
        System.loadLibrary("android");
        this.handle = allocate(bytes, usage);
        this.usage = usage;
    }

    public boolean isClosed() {
        return handle == 0;
    }

    public long getUsage() {
        return usage;
    }

    private static native long allocate(int bytes, long usage);
}
