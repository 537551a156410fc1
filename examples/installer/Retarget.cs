// Gives an installed program SASS for this machine's GPU, from an installer or at a first start.
// Usage: Retarget KPACK_EXE FOLDER
using System;
using System.Diagnostics;
using System.IO;
using System.Runtime.Serialization;
using System.Runtime.Serialization.Json;
using System.Text;

[DataContract]
class Progress {
  [DataMember(Name = "fraction")] public double Fraction { get; set; }
  [DataMember(Name = "eta_seconds")] public double SecondsLeft { get; set; }
}

static class Retarget {
  static Progress Parse(string line) {
    var reader = new DataContractJsonSerializer(typeof(Progress));
    return (Progress)reader.ReadObject(new MemoryStream(Encoding.UTF8.GetBytes(line)));
  }

  // Returns kpack's exit status. After a failure every file is whole, and a later call does the rest.
  static int Run(string kpack, string folder, Action<Progress> show, Action<string> log) {
    var start = new ProcessStartInfo(kpack, "retarget . --in-place") {
      WorkingDirectory = folder,
      UseShellExecute = false,
      CreateNoWindow = true,
      RedirectStandardError = true,
      StandardErrorEncoding = Encoding.UTF8,
    };
    start.EnvironmentVariables["KPACK_PROGRESS"] = "json";
    using (var process = Process.Start(start)) {
      for (string line; (line = process.StandardError.ReadLine()) != null;) {
        if (line.StartsWith("{", StringComparison.Ordinal)) show(Parse(line));
        else log(line);
      }
      process.WaitForExit();
      return process.ExitCode;
    }
  }

  static int Main(string[] arguments) {
    return Run(arguments[0], arguments[1],
               progress => Console.WriteLine("{0:F0}%, {1:F0} s left", 100 * progress.Fraction, progress.SecondsLeft),
               Console.Error.WriteLine);
  }
}
