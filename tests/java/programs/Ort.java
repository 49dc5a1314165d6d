import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import dev.deputy.DeputyProvider;
import dev.deputy.DeputySession;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;

final class Ort extends Subject {
    private final OrtEnvironment environment = OrtEnvironment.getEnvironment();
    private OrtSession model;
    private String name;
    private long[] shape;

    @Override
    void open(String path, Map<String, ?> options) throws OrtException {
        try (OrtSession.SessionOptions settings = new OrtSession.SessionOptions()) {
            settings.setIntraOpNumThreads(1);
            if (options != null) {
                DeputyProvider.addTo(settings, options);
            }
            model = environment.createSession(path, settings);
        }
        name = model.getInputNames().iterator().next();
        long[] declared = ((TensorInfo) model.getInputInfo().get(name).getInfo()).getShape();
        shape = Arrays.stream(declared).map(size -> Math.max(size, 1)).toArray();
    }

    @Override
    int inputBytes() {
        return (int) Arrays.stream(shape).reduce(4, (a, b) -> a * b);
    }

    @Override
    boolean takesFloats() {
        return true;
    }

    @Override
    double[] run(ByteBuffer input) throws OrtException {
        try (OnnxTensor tensor = OnnxTensor.createTensor(environment, input.asFloatBuffer(), shape);
                OrtSession.Result result = model.run(Collections.singletonMap(name, tensor))) {
            FloatBuffer output = ((OnnxTensor) result.get(0)).getFloatBuffer();
            double[] values = new double[output.remaining()];
            Arrays.setAll(values, output::get);
            return values;
        }
    }

    @Override
    DeputySession session() {
        return DeputyProvider.sessionOf(model);
    }

    @Override
    public void close() {
        try {
            model.close();
        } catch (OrtException problem) {
            throw new AssertionError(problem);
        }
        Scenarios.expect(IllegalStateException.class, "closed", this::session);
    }
}
