package dev.deputy;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.Collections;
import java.util.Map;

/**
 * Attaches Deputy to ONNX Runtime 1.24 or later.
 *
 * <pre>{@code
 * OrtSession.SessionOptions options = new OrtSession.SessionOptions();
 * DeputyProvider.addTo(options);
 * OrtSession model = environment.createSession(path, options);
 * }</pre>
 */
public final class DeputyProvider {
    // Until then the host may be too old to have the call that sessionOf makes.
    private static volatile boolean hasAttached;

    private DeputyProvider() {}

    public static void addTo(OrtSession.SessionOptions hostOptions) throws OrtException {
        addTo(hostOptions, Collections.<String, Object>emptyMap());
    }

    /**
     * Makes Deputy the next provider of the sessions that are created with {@code hostOptions}.
     *
     * @param options Deputy's options. A value counts as its {@code toString()}, and a collection
     *     as a list.
     * @throws IllegalArgumentException if an option is wrong, in which case nothing has changed
     */
    public static void addTo(OrtSession.SessionOptions hostOptions, Map<String, ?> options)
            throws OrtException {
        Native.checkOptions(Native.encode(options));
        for (Map.Entry<String, String> option : Native.asText(options).entrySet()) {
            hostOptions.addConfigEntry("ep.deputy." + option.getKey(), option.getValue());
        }
        hostOptions.registerCustomOpLibrary(Native.decode(Native.libraryPath()));
        hasAttached = true;
    }

    /** @throws IllegalArgumentException if Deputy is not attached to the model */
    public static DeputySession sessionOf(OrtSession model) {
        model.getNumInputs(); // It throws if the model is closed.
        int number = hasAttached ? Native.providerSession(model, hostRuntime()) : 0;
        if (number == 0) {
            throw new IllegalArgumentException(
                    "Deputy is not attached to this OrtSession: call DeputyProvider.addTo on its"
                            + " options before it is created");
        }
        return new DeputySession(number);
    }

    private static Class<?> hostRuntime() {
        try {
            ClassLoader loader = OrtSession.class.getClassLoader();
            return Class.forName("ai.onnxruntime.OnnxRuntime", true, loader);
        } catch (ClassNotFoundException missing) {
            throw new IllegalStateException("a shrinker has renamed ai.onnxruntime", missing);
        }
    }
}
