import dev.deputy.Deputy;
import dev.deputy.DeputyException;
import dev.deputy.DeputyMemory;
import dev.deputy.DeputySession;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * usage: Scenarios HOST SCENARIO MODEL TOLERANCE [KEY=VALUE]...
 *
 * <p>Each scenario uses Deputy as an application would, and holds every answer against that of the
 * host alone. It leaves reports as NAME.json in the working directory, for the test to read.
 */
public class Scenarios {
    interface Action {
        void run() throws Exception;
    }

    final Map<String, Object> options = new LinkedHashMap<>();
    String path;
    double tolerance;
    Subject alone;
    Subject ours;
    int seed;

    public static void main(String[] arguments) throws Exception {
        new Scenarios().play(arguments);
    }

    void play(String[] arguments) throws Exception {
        Subject.host = arguments[0];
        path = arguments[2];
        tolerance = Double.parseDouble(arguments[3]);
        for (String option : Arrays.copyOfRange(arguments, 4, arguments.length)) {
            options.put(option.split("=", 2)[0], option.split("=", 2)[1]);
        }
        alone = Subject.load(path, null);
        getClass().getMethod(arguments[1]).invoke(this);
        if (ours != null) {
            ours.close();
        }
        alone.close();
    }

    static void check(boolean holds, Object what) {
        if (!holds) {
            throw new AssertionError(what);
        }
    }

    static <T extends Exception> T expect(Class<T> kind, String text, Action action) {
        try {
            action.run();
        } catch (Exception thrown) {
            check(kind.isInstance(thrown) && String.valueOf(thrown).contains(text), thrown);
            return kind.cast(thrown);
        }
        throw new AssertionError("no " + kind + " that says " + text);
    }

    void compare(double[] got, double[] wanted) {
        double difference = 0;
        double size = 0;
        for (int i = 0; i < wanted.length; i++) {
            difference += Math.pow(got[i] - wanted[i], 2);
            size += Math.pow(wanted[i], 2);
        }
        double error = Math.sqrt(difference / size);
        check(got.length == wanted.length && error <= tolerance, "an error of " + error);
    }

    void call() throws Exception {
        seed++;
        compare(ours.run(seed), alone.run(seed));
    }

    /** Calls until the JSON report has this text. */
    void callUntil(String text) throws Exception {
        long end = System.nanoTime() + TimeUnit.SECONDS.toNanos(200);
        do {
            check(System.nanoTime() < end, "the report never had " + text);
            call();
            check(ours.session().awaitTuning(200, TimeUnit.SECONDS), "tuning never ended");
        } while (!ours.session().report(DeputySession.Form.JSON).contains(text));
    }

    void save(String name) throws Exception {
        String report = ours.session().report(DeputySession.Form.JSON);
        Files.write(Paths.get(name + ".json"), report.getBytes("UTF-8"));
    }

    /** Whether a process below this one has mapped a file with that text in its name. */
    static boolean workerMaps(String name) throws Exception {
        ProcessHandle[] workers =
                ProcessHandle.current().descendants().toArray(ProcessHandle[]::new);
        for (ProcessHandle worker : workers) {
            Path maps = Paths.get("/proc/" + worker.pid() + "/maps");
            try (Stream<String> lines = Files.lines(maps)) {
                // Only the application's own memory is given to a worker read-only.
                if (lines.anyMatch(line -> line.contains(name) && line.contains(" r--s "))) {
                    return true;
                }
            }
        }
        return false;
    }

    public void serves() throws Exception {
        ours = Subject.load(path, options);
        callUntil("\"state\": \"serving\"");
        for (int i = 0; i < 5; i++) {
            call();
        }
        save("serving");
    }

    public void withDefaults() throws Exception {
        ours = Subject.load(path, Collections.emptyMap());
        call();
        save("first");
    }

    public void reports() throws Exception {
        options.put("model_name", "\u732b \ud83d\ude00");
        options.put("backends", Arrays.asList("first=sim:ideal", "second=sim:ideal"));
        options.put("max_latency_ms", 1e-7);
        options.put("report", Paths.get("folder", "..", "written.json").normalize());
        options.put("layer_errors", false);
        options.put("pin", null);
        serves();
        DeputySession session = ours.session();
        check(session.report().contains("\u732b \ud83d\ude00"), session.report());
        check(session.report(DeputySession.Form.HTML).contains("</html>"), "the page");
        check(session.metrics().contains("# TYPE deputy_"), session.metrics());
        DeputyException missed =
                expect(DeputyException.class, "max_latency_ms", session::checkLimits);
        check(missed.status().equals("limit_missed"), missed.status());
        session.saveBundle(new File("plans.deputy"));
        Files.write(Paths.get("version"), Deputy.version().getBytes("UTF-8"));
        String backends = Deputy.listBackends(Collections.singletonMap("backends", "sim:ideal"));
        Files.write(Paths.get("backends.json"), backends.getBytes("UTF-8"));
    }

    /** The backend's compiler hangs for as long as the file "slow" is there. */
    public void waits() throws Exception {
        Path slow = Files.createFile(Paths.get("slow"));
        ours = Subject.load(path, options);
        DeputySession session = ours.session();
        while (session.isTuned()) {
            call();
        }
        check(!session.awaitTuning(150, TimeUnit.MILLISECONDS), "it is tuned already");
        Thread.currentThread().interrupt();
        expect(InterruptedException.class, "", () -> session.awaitTuning(1, TimeUnit.DAYS));
        Files.delete(slow);
        check(session.awaitTuning(Long.MAX_VALUE, TimeUnit.DAYS) && session.isTuned(), "tuned");
    }

    public void reconfigures() throws Exception {
        serves();
        DeputySession session = ours.session();
        Map<String, String> wrong = Collections.singletonMap("policy", "fastets");
        expect(IllegalArgumentException.class, "fastest", () -> session.reconfigure(wrong));
        call();
        save("refused");
        session.reconfigure(Collections.singletonMap("policy", "cpu"));
        callUntil("\"policy\": \"cpu\"");
        save("changed");
    }

    public void pushesReadings() throws Exception {
        serves();
        Deputy.pushBattery(5, false);
        callUntil("\"policy\": \"energy\"");
        Deputy.pushBattery(Double.NaN, false);
        callUntil("\"policy\": \"coverage\"");
        Deputy.pushThermalHeadroom(1.0f);
        callUntil("\"policy\": \"energy\"");
        Deputy.pushThermalHeadroom(0.5f);
        callUntil("\"policy\": \"coverage\"");
        Deputy.pushTemperature("skin", 95);
        callUntil("at 95.0 C");
        save("hot");
        expect(IllegalArgumentException.class, "0 to 100", () -> Deputy.pushBattery(101, true));
        expect(IllegalArgumentException.class, "NUL", () -> Deputy.pushTemperature("a\0b", 1));
    }

    public void refusesMistakes() throws Exception {
        String[][] mistakes = {
            {"polcy", "cpu", "did you mean \"policy\""},
            {"threads", "many", "not a whole number"},
            {"nobody.mode", "1", "nobody"},
            {"", "", "unknown option"},
        };
        for (String[] mistake : mistakes) {
            Map<String, String> given = Collections.singletonMap(mistake[0], mistake[1]);
            expect(IllegalArgumentException.class, mistake[2], () -> Subject.load(path, given));
        }
        Subject closed = Subject.load(path, options);
        DeputySession session = closed.session();
        closed.close();
        expect(DeputyException.class, "no session", session::report);
        expect(DeputyException.class, "no session", session::isTuned);
    }

    public void seesTheDoctor() {
        Deputy.doctor(options, new File("doctor.json"));
    }

    public void survivesACrash() throws Exception {
        serves();
        Files.createFile(Paths.get("broken"));
        callUntil("\"kind\": \"crash\"");
        save("crashed");
    }

    public void tellsSessionsApart() throws Exception {
        options.put("model_name", "older");
        ours = Subject.load(path, options);
        options.put("model_name", "newer");
        try (Subject newer = Subject.load(path, options)) {
            call();
            newer.run(1);
            check(ours.session().report().contains("older"), ours.session().report());
            check(newer.session().report().contains("newer"), newer.session().report());
            expect(IllegalArgumentException.class, "not attached", alone::session);
        }
    }

    void runOn(DeputyMemory memory, String mapped) throws Exception {
        check(!workerMaps(mapped), "it is mapped before its use");
        for (int i = 0; i < 3; i++) {
            compare(ours.run(ours.fill(memory.buffer(), ++seed)), alone.run(seed));
        }
        check(workerMaps(mapped), "the input was copied");
        memory.close();
        memory.close();
        expect(IllegalStateException.class, "closed", memory::buffer);
    }

    public void sharesMemory() throws Exception {
        serves();
        runOn(DeputyMemory.create(ours.inputBytes()), "deputy-buffers");
        expect(IllegalArgumentException.class, "-1 bytes", () -> DeputyMemory.create(-1));
    }
}
