package dev.deputy;

import java.util.Collections;
import java.util.Map;
import org.tensorflow.lite.Delegate;

/**
 * Attaches Deputy to one TFLite interpreter. As with any delegate, close the interpreter first.
 *
 * <pre>{@code
 * try (DeputyDelegate deputy = new DeputyDelegate();
 *         Interpreter model =
 *                 new Interpreter(file, new Interpreter.Options().addDelegate(deputy))) {
 *     model.run(input, output);
 * }
 * }</pre>
 */
public final class DeputyDelegate implements Delegate, AutoCloseable {
    private final DeputySession session;
    private long handle;

    public DeputyDelegate() {
        this(Collections.<String, Object>emptyMap());
    }

    /**
     * @param options Deputy's options. A value counts as its {@code toString()}, and a collection
     *     as a list.
     * @throws IllegalArgumentException if an option is wrong
     */
    public DeputyDelegate(Map<String, ?> options) {
        handle = Native.createDelegate(Native.encode(options));
        session = new DeputySession(Native.delegateSession(handle));
    }

    public DeputySession session() {
        return session;
    }

    @Override
    public synchronized long getNativeHandle() {
        if (handle == 0) {
            throw new IllegalStateException("this DeputyDelegate is closed");
        }
        return handle;
    }

    @Override
    public synchronized void close() {
        Native.destroyDelegate(handle);
        handle = 0;
    }
}
