package dev.deputy;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;

/**
 * The calls of deputy.h. Text crosses as UTF-8 bytes, since JNI's own strings are not quite that.
 * Options cross as one array, in which each key and each value ends with a NUL.
 */
final class Native {
    private static final int INVALID = 1; // Of deputy_status.

    static {
        System.loadLibrary("deputy");
        System.loadLibrary("deputy_jni");
        Startup.markLoaded();
    }

    private Native() {}

    static byte[] encode(String text) {
        if (text.indexOf('\0') >= 0) {
            throw new IllegalArgumentException("Deputy takes no text with a NUL in it");
        }
        return (text + '\0').getBytes(StandardCharsets.UTF_8);
    }

    static String decode(byte[] text) {
        return new String(text, StandardCharsets.UTF_8);
    }

    /** Options as Deputy reads them. One whose value is null is left out. */
    static Map<String, String> asText(Map<String, ?> options) {
        Map<String, String> texts = new LinkedHashMap<>();
        for (Map.Entry<String, ?> option : options.entrySet()) {
            if (option.getValue() != null) {
                String key = Objects.requireNonNull(option.getKey(), "an option's key");
                texts.put(key, asText(option.getValue()));
            }
        }
        return texts;
    }

    // A Path is Iterable, but no Collection.
    private static String asText(Object value) {
        if (!(value instanceof Collection)) {
            return value.toString();
        }
        StringBuilder list = new StringBuilder();
        for (Object item : (Collection<?>) value) {
            list.append(list.length() > 0 ? "," : "").append(item);
        }
        return list.toString();
    }

    static byte[] encode(Map<String, ?> options) {
        ByteArrayOutputStream all = new ByteArrayOutputStream();
        for (Map.Entry<String, String> option : asText(options).entrySet()) {
            for (String text : new String[] {option.getKey(), option.getValue()}) {
                byte[] bytes = encode(text);
                all.write(bytes, 0, bytes.length);
            }
        }
        return all.toByteArray();
    }

    /** The C side calls this to fail. */
    private static void fail(int status, byte[] statusName, byte[] message) {
        if (status == INVALID) {
            throw new IllegalArgumentException(decode(message));
        }
        throw new DeputyException(decode(statusName), decode(message));
    }

    static native byte[] version();

    static native byte[] libraryPath();

    static native byte[] listBackends(byte[] options);

    static native void doctor(byte[] options, byte[] path);

    static native void checkOptions(byte[] options);

    static native void pushTemperature(byte[] zone, double celsius);

    static native void pushThermalHeadroom(double headroom);

    static native void pushBattery(double percent, boolean charging);

    static native long createDelegate(byte[] options);

    static native void destroyDelegate(long delegate);

    static native int delegateSession(long delegate);

    /** Takes an OrtSession, and gives 0 if Deputy is not attached to it. */
    static native int providerSession(Object hostSession, Class<?> hostRuntime);

    static native byte[] report(int session, int form);

    static native byte[] metrics(int session);

    static native boolean await(int session, int milliseconds);

    static native void reconfigure(int session, byte[] options);

    static native void checkLimits(int session);

    static native void saveBundle(int session, byte[] path);

    static native long createMemory(int bytes);

    static native ByteBuffer memoryBuffer(long memory, int bytes);

    static native void freeMemory(long memory);

    // Only the Android build has these two.

    static native void setApplication(byte[] cacheFolder, byte[] scratchFolder, byte[] deviceId);

    static native long importBuffer(Object hardwareBuffer, int bytes);
}
