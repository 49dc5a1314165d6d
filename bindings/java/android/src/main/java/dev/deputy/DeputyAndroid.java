package dev.deputy;

import android.content.BroadcastReceiver;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.hardware.HardwareBuffer;
import android.os.BatteryManager;
import android.util.Log;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.channels.FileLock;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;

/** What Deputy needs from an Android application, and what it offers only there. */
public final class DeputyAndroid {
    /** A hardware buffer must be this much wider than the part of it that is used. */
    public static final int SPARE_BYTES = 64;

    private static final String TAG = "deputy";
    private static final AtomicBoolean hasContext = new AtomicBoolean();

    private DeputyAndroid() {}

    /**
     * Gives Deputy the application's folders and its battery level, from Deputy's first use on. In
     * the application's main process this has been done for you. Call it in any other process,
     * before a model is loaded there.
     */
    public static void useContext(Context context) {
        // While an application is still being attached, it has no application context.
        Context whole = context.getApplicationContext();
        final Context lasting = whole != null ? whole : context;
        if (hasContext.getAndSet(true)) {
            return;
        }
        Startup.whenLoaded(
                new Runnable() {
                    @Override
                    public void run() {
                        setUp(lasting);
                    }
                });
    }

    /**
     * The first {@code bytes} of a hardware buffer, as memory that reaches backends without a copy.
     * The buffer needs the format BLOB, USAGE_CPU_READ_OFTEN, and {@link #SPARE_BYTES} more than is
     * used. It stays alive until the memory is closed.
     */
    public static DeputyMemory importBuffer(HardwareBuffer buffer, int bytes) {
        if (buffer.isClosed()) {
            throw new IllegalArgumentException("the hardware buffer is closed");
        }
        long handle = Native.importBuffer(buffer, DeputyMemory.checkSize(bytes));
        boolean isWritable = (buffer.getUsage() & HardwareBuffer.USAGE_CPU_WRITE_OFTEN) != 0;
        return new DeputyMemory(handle, bytes, isWritable);
    }

    // Deputy works without any of this, so none of it may stop the application.
    private static void setUp(Context context) {
        try {
            // Android empties the code cache when the application or the system is updated, which
            // is just when compiled slices go stale.
            Native.setApplication(
                    Native.encode(context.getCodeCacheDir().getPath()),
                    Native.encode(context.getCacheDir().getPath()),
                    Native.encode(deviceId(context)));
            IntentFilter changes = new IntentFilter(Intent.ACTION_BATTERY_CHANGED);
            Intent latest = context.registerReceiver(new BatteryReceiver(), changes);
            if (latest != null) {
                pushBattery(latest);
            }
        } catch (RuntimeException problem) {
            Log.w(TAG, "cannot use the application's folders or battery", problem);
        }
    }

    /** Random, and kept where no backup carries it to another phone. Only rollouts read it. */
    private static String deviceId(Context context) {
        File path = new File(context.getNoBackupFilesDir(), "deputy-device-id");
        try (RandomAccessFile file = new RandomAccessFile(path, "rw")) {
            FileLock lock = file.getChannel().lock(); // Another process may be starting too.
            String id = file.readLine();
            if (id == null) {
                id = UUID.randomUUID().toString();
                file.writeBytes(id);
            }
            lock.release();
            return id;
        } catch (IOException problem) {
            Log.w(TAG, "cannot keep an id for rollouts; set the option device_id", problem);
            return "";
        }
    }

    private static void pushBattery(Intent state) {
        int level = state.getIntExtra(BatteryManager.EXTRA_LEVEL, -1);
        int scale = state.getIntExtra(BatteryManager.EXTRA_SCALE, 0);
        boolean isPresent = state.getBooleanExtra(BatteryManager.EXTRA_PRESENT, true);
        boolean isKnown = isPresent && level >= 0 && scale > 0;
        Deputy.pushBattery(
                isKnown ? Math.min(100.0 * level / scale, 100) : Double.NaN,
                state.getIntExtra(BatteryManager.EXTRA_PLUGGED, 0) != 0);
    }

    private static final class BatteryReceiver extends BroadcastReceiver {
        @Override
        public void onReceive(Context context, Intent state) {
            pushBattery(state);
        }
    }
}
