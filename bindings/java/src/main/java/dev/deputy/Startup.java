package dev.deputy;

/** Lets Android's set-up wait for the first use of Deputy, so that it costs a start nothing. */
final class Startup {
    private static boolean isLoaded;
    private static Runnable waiting;

    private Startup() {}

    static synchronized void whenLoaded(Runnable setUp) {
        if (isLoaded) {
            setUp.run();
        } else {
            waiting = setUp;
        }
    }

    static synchronized void markLoaded() {
        isLoaded = true;
        if (waiting != null) {
            waiting.run();
            waiting = null;
        }
    }
}
