import dev.deputy.DeputySession;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.Random;

/** A model with one input, in one of the hosts. */
abstract class Subject implements AutoCloseable {
    static String host;

    /** With null for the options, the host is alone. */
    static Subject load(String path, Map<String, ?> options) throws Exception {
        Subject subject = (Subject) Class.forName(host).getDeclaredConstructor().newInstance();
        subject.open(path, options);
        return subject;
    }

    abstract void open(String path, Map<String, ?> options) throws Exception;

    abstract int inputBytes();

    abstract boolean takesFloats();

    /** The values of the first output. */
    abstract double[] run(ByteBuffer input) throws Exception;

    abstract DeputySession session();

    @Override
    public abstract void close();

    ByteBuffer fill(ByteBuffer input, int seed) {
        Random random = new Random(seed);
        for (int at = 0; at < inputBytes(); at += takesFloats() ? 4 : 1) {
            if (takesFloats()) {
                input.putFloat(at, random.nextFloat());
            } else {
                input.put(at, (byte) random.nextInt());
            }
        }
        return input;
    }

    double[] run(int seed) throws Exception {
        return run(fill(buffer(inputBytes()), seed));
    }

    static ByteBuffer buffer(int bytes) {
        return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
    }
}
