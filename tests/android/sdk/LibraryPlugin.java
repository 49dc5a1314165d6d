import java.io.File;
import java.util.ArrayList;
import java.util.List;
import org.gradle.api.Action;
import org.gradle.api.JavaVersion;
import org.gradle.api.Named;
import org.gradle.api.NamedDomainObjectContainer;
import org.gradle.api.Plugin;
import org.gradle.api.Project;
import org.gradle.api.tasks.bundling.Zip;
import org.gradle.api.tasks.compile.JavaCompile;

/**
 * A stand-in for Gradle's plug-in "com.android.library". It has the settings that the module uses,
 * and packs what they name as an AAR. The test gives it the properties "standIn.*".
 */
public class LibraryPlugin implements Plugin<Project> {
    public static class Defaults {
        public int minSdk;
        final List<String> rules = new ArrayList<>();

        public void consumerProguardFiles(String... files) {
            rules.addAll(List.of(files));
        }
    }

    public static class CompileOptions {
        public JavaVersion sourceCompatibility;
        public JavaVersion targetCompatibility;
    }

    public static class Folders {
        final List<Object> all = new ArrayList<>();

        Folders(String usual) {
            all.add("src/main/" + usual);
        }

        public void srcDir(Object folder) {
            all.add(folder);
        }
    }

    public abstract static class Sources implements Named {
        public final Folders java = new Folders("java");
        public final Folders jniLibs = new Folders("jniLibs");
        public final Folders resources = new Folders("resources");
    }

    public abstract static class Android {
        public String namespace;
        public String ndkVersion;
        public int compileSdk;
        public File ndkDirectory;
        public final Defaults defaultConfig = new Defaults();
        public final CompileOptions compileOptions = new CompileOptions();

        public abstract NamedDomainObjectContainer<Sources> getSourceSets();

        public void defaultConfig(Action<Defaults> action) {
            action.execute(defaultConfig);
        }

        public void compileOptions(Action<CompileOptions> action) {
            action.execute(compileOptions);
        }
    }

    private Project project;

    private File given(String name) {
        return project.file(project.property("standIn." + name));
    }

    @Override
    public void apply(Project applied) {
        project = applied;
        project.getPluginManager().apply("jvm-toolchains");
        project.getLayout().getBuildDirectory().set(given("build"));
        Android android = project.getExtensions().create("android", Android.class);
        android.ndkDirectory = given("ndk");
        Sources main = android.getSourceSets().create("main");
        project.getConfigurations().create("compileOnly");
        project.getTasks().register("preBuild");
        project.afterEvaluate(unused -> addTasks(android, main));
    }

    private void addTasks(Android android, Sources main) {
        JavaCompile compile = project.getTasks().create("compileRelease", JavaCompile.class);
        compile.dependsOn("preBuild");
        compile.source(main.java.all);
        Object hosts = project.getConfigurations().getByName("compileOnly");
        compile.setClasspath(project.files(hosts, given("newerClasses")));
        compile.getOptions().setBootstrapClasspath(project.files(given("androidJar")));
        compile.setSourceCompatibility(android.compileOptions.sourceCompatibility.toString());
        compile.setTargetCompatibility(android.compileOptions.targetCompatibility.toString());
        compile.getDestinationDirectory().set(new File(given("build"), "classes"));

        Zip classes = zip("classesJar", "jar", "classes.jar");
        classes.from(compile, main.resources.all);

        Zip aar = zip("assembleRelease", "outputs/aar", project.getName() + "-release.aar");
        aar.from(classes, "src/main/AndroidManifest.xml");
        aar.from(android.defaultConfig.rules, rules -> rules.rename(name -> "proguard.txt"));
        aar.from(main.jniLibs.all, libraries -> libraries.include("*/*.so").into("jni"));
    }

    private Zip zip(String task, String folder, String file) {
        Zip zip = project.getTasks().create(task, Zip.class);
        zip.getDestinationDirectory().set(new File(given("build"), folder));
        zip.getArchiveFileName().set(file);
        return zip;
    }
}
