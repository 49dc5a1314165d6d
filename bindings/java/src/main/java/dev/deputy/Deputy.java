package dev.deputy;

import java.io.File;
import java.util.Map;

/**
 * What concerns the whole process. A pushed reading goes to every session's governor. It holds
 * until it is replaced, or taken back with {@link Double#NaN}.
 */
public final class Deputy {
    private Deputy() {}

    public static String version() {
        return Native.decode(Native.version());
    }

    /** Which backends are installed and usable, and why not, as JSON. It opens each of them. */
    public static String listBackends(Map<String, ?> options) {
        return Native.decode(Native.listBackends(Native.encode(options)));
    }

    /**
     * Tries every device, or those that the options name, and writes the file of {@code deputy
     * doctor}, for a bug report. It may take minutes, and finding a fault is no failure. It kills a
     * worker, which open models may share: they then fall back for a moment.
     */
    public static void doctor(Map<String, ?> options, File file) {
        Native.doctor(Native.encode(options), Native.encode(file.getPath()));
    }

    public static void pushTemperature(String zone, double celsius) {
        Native.pushTemperature(Native.encode(zone), celsius);
    }

    /** The heat of the whole device, on Android's scale: 0 is cool, and 1 is severe throttling. */
    public static void pushThermalHeadroom(double headroom) {
        Native.pushThermalHeadroom(headroom);
    }

    public static void pushBattery(double percent, boolean charging) {
        Native.pushBattery(percent, charging);
    }
}
