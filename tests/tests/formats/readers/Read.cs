// Reads appsettings.json as ASP.NET Core does. `run` describes the input and the output.

using System;
using System.IO;
using System.Linq;
using System.Text.Json;
using Microsoft.Extensions.Configuration;

while (Console.ReadLine() is string line)
{
    try
    {
        var text = new MemoryStream(Convert.FromBase64String(line));
        var root = new ConfigurationBuilder().AddJsonStream(text).Build();
        // Each section goes by its whole path, such as `a:b`, and in lower case, since a look-up ignores case.
        var paths = root.AsEnumerable().Select(pair => pair.Key.ToLowerInvariant()).Distinct();
        Console.WriteLine(JsonSerializer.Serialize(paths.ToDictionary(path => path, path => Meaning(root.GetSection(path)))));
    }
    catch (Exception error) when (error is FormatException or JsonException or InvalidOperationException)
    {
        Console.WriteLine("null");
    }
}

static object Meaning(IConfigurationSection section) =>
    section.Value ?? (object)section.GetChildren().ToDictionary(child => child.Key, Meaning);
