package dev.deputy;

/** A failure inside Deputy. A wrong option or argument is an IllegalArgumentException instead. */
public final class DeputyException extends RuntimeException {
    private static final long serialVersionUID = 1;

    private final String status;

    DeputyException(String status, String message) {
        super(message);
        this.status = status;
    }

    /** The kind of failure, as deputy_status_name spells it. */
    public String status() {
        return status;
    }
}
