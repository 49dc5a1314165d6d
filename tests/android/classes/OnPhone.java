import android.content.Context;
import android.content.Intent;
import android.hardware.HardwareBuffer;
import dev.deputy.DeputyAndroid;
import dev.deputy.DeputyInitializer;
import dev.deputy.DeputyMemory;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Scenarios in an application that starts as on Android. The classes beside it are stand-ins. */
public class OnPhone extends Scenarios {
    private static final Context context = new Context();

    public static void main(String[] arguments) throws Exception {
        context.broadcast(battery(200, false));
        new DeputyInitializer().attachInfo(context);
        String mapped = Files.readString(Paths.get("/proc/self/maps"));
        check(!mapped.contains("libdeputy"), "it was loaded before its first use");
        new OnPhone().play(arguments);
    }

    private static Intent battery(int level, boolean isPlugged) {
        return new Intent()
                .putExtra("level", level)
                .putExtra("scale", 200)
                .putExtra("plugged", isPlugged ? 2 : 0);
    }

    public void followsTheBattery() throws Exception {
        context.broadcast(battery(20, false));
        ours = Subject.load(path, options);
        callUntil("\"policy\": \"energy\"");
        context.broadcast(battery(20, true));
        callUntil("\"policy\": \"coverage\"");
        callUntil("\"state\": \"serving\"");
    }

    public void sharesAHardwareBuffer() throws Exception {
        serves();
        int bytes = ours.inputBytes();
        long read = HardwareBuffer.USAGE_CPU_READ_OFTEN;
        long both = read | HardwareBuffer.USAGE_CPU_WRITE_OFTEN;
        HardwareBuffer frame = new HardwareBuffer(bytes + DeputyAndroid.SPARE_BYTES, both);
        runOn(DeputyAndroid.importBuffer(frame, bytes), "hardware-buffer");
        expect(
                IllegalArgumentException.class,
                "64 bytes more",
                () -> DeputyAndroid.importBuffer(frame, bytes + 1));
        try (DeputyMemory fixed = DeputyAndroid.importBuffer(new HardwareBuffer(4096, read), 64)) {
            check(fixed.buffer().isReadOnly(), "it can be written");
        }
    }
}
