package dev.deputy;

import java.io.File;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Deputy's side of one loaded model. Any thread may use it. It holds nothing that needs closing;
 * once the delegate or the OrtSession is closed, each method throws a {@link DeputyException}.
 */
public final class DeputySession {
    /** The forms of a report, in the order of deputy_form. */
    public enum Form {
        JSON,
        TEXT,
        HTML
    }

    // A wait is cut into pieces of this length, between which an interrupt is noticed.
    private static final long STEP_MILLISECONDS = 100;

    private final int number;

    DeputySession(int number) {
        this.number = number;
    }

    /** What runs where, and why, as text for people. */
    public String report() {
        return report(Form.TEXT);
    }

    public String report(Form form) {
        return Native.decode(Native.report(number, form.ordinal()));
    }

    /** The counters and gauges, in Prometheus's text format. */
    public String metrics() {
        return Native.decode(Native.metrics(number));
    }

    /** Whether nothing is being tuned or loaded. Tuning starts with the model's first call. */
    public boolean isTuned() {
        return Native.await(number, 0);
    }

    /** Waits until {@link #isTuned}, and returns false if the time runs out first. */
    public boolean awaitTuning(long timeout, TimeUnit unit) throws InterruptedException {
        long start = System.nanoTime();
        long limit = Math.max(unit.toMillis(timeout), 0);
        while (true) {
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
            long spent = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start);
            long left = Math.max(limit - spent, 0);
            if (Native.await(number, (int) Math.min(left, STEP_MILLISECONDS))) {
                return true;
            }
            if (left <= STEP_MILLISECONDS) {
                return false;
            }
        }
    }

    /**
     * Changes options and plans again, dropping no call.
     *
     * @throws IllegalArgumentException if a change is wrong, in which case the old options stand
     */
    public void reconfigure(Map<String, ?> changes) {
        Native.reconfigure(number, Native.encode(changes));
    }

    /** @throws DeputyException saying which limit the plans in use miss, and by how much */
    public void checkLimits() {
        Native.checkLimits(number);
    }

    /** Writes the plans in use and their compiled slices, for the option {@code bundle}. */
    public void saveBundle(File file) {
        Native.saveBundle(number, Native.encode(file.getPath()));
    }
}
